package usage

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// A row's tallies are stored as varints and counted strings. In JSON they took five times the
// room, and reading and writing them was most of what a replay and a query did.

func (t *tallies) appendTo(b []byte) []byte {
	for i := range t.all {
		tally := &t.all[i]
		b = binary.AppendVarint(binary.AppendVarint(appendText(b, tally.Name), tally.Calls), tally.Micros)
		for _, n := range tally.Ended {
			b = binary.AppendVarint(b, n)
		}
		for bin, n := range &tally.Times {
			if n > 0 {
				b = binary.AppendVarint(binary.AppendVarint(b, n), int64(bin))
			}
		}
		b = binary.AppendVarint(b, 0)
		if b = appendText(b, string(tally.last.Outcome)); tally.last.Outcome != "" {
			b = binary.AppendVarint(binary.AppendVarint(b, tally.last.At.Unix()), int64(tally.last.At.Nanosecond()))
			b = binary.AppendVarint(appendText(b, tally.last.Payloads), int64(tally.last.Slot))
		}
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// absorb adds stored tallies to t.
func (t *tallies) absorb(stored []byte) error {
	r := reader{bytes: stored, texts: string(stored)}
	for r.at < len(stored) && !r.damaged {
		place := t.place(r.text())
		tally := &t.all[place]
		tally.Calls += r.number()
		tally.Micros += r.number()
		for i := range tally.Ended {
			tally.Ended[i] += r.number()
		}
		for n := r.number(); n != 0; n = r.number() {
			tally.Times[r.below(len(tally.Times))] += n
		}
		if outcome := r.text(); outcome != "" {
			tally.failed(Failure{Outcome: calls.Outcome(outcome), At: time.Unix(r.number(), r.number()).UTC(), Payloads: r.text(), Slot: int(r.number())})
		}
	}
	if r.damaged {
		return fmt.Errorf("%w: a row of usage is malformed", rows.ErrDamaged)
	}
	return nil
}

// reader yields zeros once it has met damage.
type reader struct {
	bytes   []byte
	texts   string // the same, so that a text costs no copy of its own
	at      int
	damaged bool
}

func (r *reader) number() int64 {
	value, n := binary.Varint(r.bytes[r.at:])
	if r.damaged = r.damaged || n <= 0; r.damaged {
		return 0
	}
	r.at += n
	return value
}

func (r *reader) below(limit int) int {
	n := r.number()
	if r.damaged = r.damaged || n < 0 || n >= int64(limit); r.damaged {
		return 0
	}
	return int(n)
}

func (r *reader) text() string {
	n := r.below(len(r.bytes))
	if r.damaged = r.damaged || n > len(r.bytes)-r.at; r.damaged {
		return ""
	}
	r.at += n
	return r.texts[r.at-n : r.at]
}
