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

// An agent may call any name that it likes, so a row tells only so many apart.
const (
	maxTools = 1000
	others   = "(other)"
)

// tallies holds a tally for each tool's name.
type tallies map[string]*tally

func (t tallies) of(name string) *tally {
	found := t[name]
	if found == nil && len(t) >= maxTools && name != others {
		return t.of(others)
	}
	if found == nil {
		found = &tally{}
		t[name] = found
	}
	return found
}

type tally struct {
	Counts
	Denials int64     `json:"denials,omitempty"`
	Times   histogram `json:"times,omitzero"`
	Last    Failure   `json:"last,omitzero"`
}

func (t *tally) add(call *calls.Call) {
	if !call.Announced {
		t.Calls++
	}
	switch call.Outcome {
	case calls.Denied:
		t.Denials++
	case calls.OK, calls.Failed:
		t.Times.add(binOf(call.Micros), 1)
	}
	if call.Outcome.IsFailure() {
		t.Failures++
		t.failed(Failure{At: call.At, Outcome: call.Outcome, Payloads: call.Payloads, Slot: call.Slot})
	}
}

func (t *tally) failed(f Failure) {
	if !f.At.Before(t.Last.At) {
		t.Last = f
	}
}

func (t *tally) merge(other *tally) {
	t.Counts.add(other.Counts)
	t.Denials += other.Denials
	t.failed(other.Last)
	for i, n := range other.Times.Counts {
		t.Times.add(other.Times.First+i, n)
	}
}

// histogram counts durations in four bins to each doubling, so a percentile is within an eighth of the truth.
type histogram struct {
	First  int     `json:"first"`
	Counts []int64 `json:"counts"`
}

func binOf(micros int64) int {
	n := uint64(max(micros, 4))
	shift := bits.Len64(n) - 3
	return shift*4 + int(n>>shift&3)
}

func middleOf(bin int) float64 { return math.Ldexp(4.5+float64(bin%4), bin/4) }

func (h *histogram) add(bin int, n int64) {
	if len(h.Counts) == 0 {
		h.First = bin
	}
	if bin < h.First {
		h.First, h.Counts = bin, slices.Insert(h.Counts, 0, make([]int64, h.First-bin)...)
	}
	for bin >= h.First+len(h.Counts) {
		h.Counts = append(h.Counts, 0)
	}
	h.Counts[bin-h.First] += n
}

// millis returns the duration that a share of the calls stayed within.
func (h *histogram) millis(share float64) float64 {
	var total, seen int64
	for _, n := range h.Counts {
		total += n
	}
	for i, n := range h.Counts {
		if seen += n; float64(seen) >= share*float64(total) {
			return math.Round(middleOf(h.First+i)) / 1000
		}
	}
	return 0
}
