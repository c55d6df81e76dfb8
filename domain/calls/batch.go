package calls

import (
	"encoding/binary"

	"github.com/toolcrib/toolcrib/domain/names"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Batch is the calls between two positions of a spool. It becomes one commit, so the sum of
// its calls' MaxEventBytes must stay within event.MaxCommitBytes.
type Batch struct {
	From     int64  `json:"from"`
	To       int64  `json:"to"`
	Calls    []Call `json:"calls"`
	Payloads []byte `json:"payloads,omitempty"`
}

// MaxEventBytes is the most that the call can take up in a commit, with every byte of its names escaped.
func (c *Call) MaxEventBytes() int {
	return 340 + len(c.Server) + 6*(len(c.Tool)+len(c.Method)+len(c.Trace))
}

// Check refuses a batch that no proxy would have written.
func (b *Batch) Check() error {
	if b.From < 0 || b.To <= b.From || len(b.Calls) == 0 {
		return refuse.Invalid("a batch needs calls, and must end after it begins")
	}
	for i := range b.Calls {
		c := &b.Calls[i]
		known := c.Outcome == "" || c.Outcome == OK || c.Outcome == Cancelled || c.Outcome.IsFailure()
		if !known || c.At.IsZero() || max(len(c.Tool), len(c.Method)) > MaxNameBytes || len(c.Trace) > TraceBytes ||
			(i == 0 || c.Server != b.Calls[i-1].Server) && !names.Valid(c.Server) {
			return refuse.Invalid("call %d of the batch is malformed", c.Number)
		}
	}
	return nil
}

// MaxTextBytes is how much of a call's arguments, and of its error, is kept.
const MaxTextBytes = 4 << 10

// Payload is what the locker keeps of a call, masked.
type Payload struct {
	Arguments, Error, Result []byte
}

// AddPayload appends p to the batch's payloads and returns its slot.
func (b *Batch) AddPayload(p Payload) (slot int) {
	if len(p.Arguments)+len(p.Error)+len(p.Result) == 0 {
		return 0
	}
	slot = len(b.Payloads) + 1
	for _, part := range [...][]byte{p.Arguments, p.Error, p.Result} {
		b.Payloads = append(binary.AppendUvarint(b.Payloads, uint64(len(part))), part...)
	}
	return slot
}

// PayloadAt reads back the payload in a slot. It is empty if there is none.
func PayloadAt(payloads []byte, slot int) Payload {
	if slot < 1 || slot > len(payloads) {
		return Payload{}
	}
	var parts [3][]byte
	rest := payloads[slot-1:]
	for i := range parts {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return Payload{}
		}
		parts[i], rest = rest[n:][:size], rest[n:][size:]
	}
	return Payload{Arguments: parts[0], Error: parts[1], Result: parts[2]}
}
