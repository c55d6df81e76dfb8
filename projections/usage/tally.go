package usage

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
)

// Counts is how many calls there were, and how many of them failed. A denied call is a failure.
type Counts struct {
	Calls    int64 `json:"calls"`
	Failures int64 `json:"failures"`
}

func (c *Counts) add(other Counts) {
	c.Calls += other.Calls
	c.Failures += other.Failures
}

// Failure is a call that failed.
type Failure struct {
	At      time.Time     `json:"at"`
	Outcome calls.Outcome `json:"outcome"`
	Text    string        `json:"text,omitempty" doc:"Masked. Empty if it was not recorded."`
	// Payloads and Slot say where the locker keeps the text.
	Payloads string `json:"payloads,omitempty"`
	Slot     int    `json:"slot,omitempty"`
}

// Outcomes is the order in which a tally counts them.
var Outcomes = [...]calls.Outcome{calls.OK, calls.Failed, calls.Denied, calls.Cancelled, calls.Unknown}

// Tally is one tool's calls.
type Tally struct {
	Name   string
	Calls  int64 // begun
	Ended  [len(Outcomes)]int64
	Times  Histogram // of those that the server answered
	Micros int64     // their sum
	last   Failure
}

// mark is what a tally needs of a call. It is small, since each call counts in four rows.
type mark struct {
	tool     int32 // among the names of its server in a batch
	outcome  int8  // in Outcomes, or -1
	begun    bool
	answered bool
	minute   int64
	micros   int64
	failure  *Failure
}

func markOf(call *calls.Call, tool int32) mark {
	m := mark{
		tool: tool, outcome: int8(slices.Index(Outcomes[:], call.Outcome)), minute: minuteOf(call.At), micros: call.Micros,
		begun: !call.Announced, answered: call.Outcome == calls.OK || call.Outcome == calls.Failed,
	}
	if call.Outcome.IsFailure() {
		m.failure = &Failure{At: call.At, Outcome: call.Outcome, Payloads: call.Payloads, Slot: call.Slot}
	}
	return m
}

func (t *Tally) add(m mark) {
	if m.begun {
		t.Calls++
	}
	if m.outcome >= 0 {
		t.Ended[m.outcome]++
	}
	if m.answered {
		t.Times[binOf(m.micros)]++
		t.Micros += m.micros
	}
	if m.failure != nil {
		t.failed(*m.failure)
	}
}

func (t *Tally) failed(f Failure) {
	if !f.At.Before(t.last.At) {
		t.last = f
	}
}

func (t *Tally) counts() Counts {
	c := Counts{Calls: t.Calls}
	for i, outcome := range Outcomes {
		if outcome.IsFailure() {
			c.Failures += t.Ended[i]
		}
	}
	return c
}

// An agent may call any name that it likes, so a row tells only so many apart.
const (
	maxTools = 1000
	others   = "(other)"
)

// tallies holds a tally for each tool's name, in the order in which they came.
type tallies struct {
	all   []Tally
	index map[string]int
}

// place returns where a tool's tally lies in all.
func (t *tallies) place(name string) int {
	i, found := t.index[name]
	if !found && len(t.all) >= maxTools && name != others {
		return t.place(others)
	}
	if !found {
		if t.index == nil {
			t.index = map[string]int{}
		}
		i, t.index[name], t.all = len(t.all), len(t.all), append(t.all, Tally{Name: name})
	}
	return i
}

// add counts calls of the named tools.
func (t *tallies) add(stretches [][]mark, names []string) {
	places := slices.Repeat([]int{-1}, len(names))
	for _, marks := range stretches {
		for _, m := range marks {
			if places[m.tool] < 0 {
				places[m.tool] = t.place(names[m.tool])
			}
			t.all[places[m.tool]].add(m)
		}
	}
}

func (t *tallies) reset() {
	t.all = t.all[:0]
	clear(t.index)
}

// Histogram counts durations in four bins to each doubling, so a percentile is within an eighth
// of the truth. The last bin begins at nearly five hours.
type Histogram [129]int64

func binOf(micros int64) int {
	n := uint64(max(micros, 4))
	shift := bits.Len64(n) - 3
	return min(shift*4+int(n>>shift&3), len(Histogram{})-1)
}

// Below counts the durations under a bound, which must be a power of two in microseconds.
func (h *Histogram) Below(micros int64) (n int64) {
	for _, count := range h[:binOf(micros)] {
		n += count
	}
	return n
}

// Total counts them all.
func (h *Histogram) Total() int64 { return h.Below(math.MaxInt64) + h[len(h)-1] }

// millis returns the duration that a share of the calls stayed within.
func (h *Histogram) millis(share float64) float64 {
	var seen int64
	enough := share * float64(h.Total())
	for bin, n := range h {
		if seen += n; n > 0 && float64(seen) >= enough {
			return math.Round(math.Ldexp(4.5+float64(bin%4), bin/4)) / 1000
		}
	}
	return 0
}
