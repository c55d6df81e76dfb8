package queries

import (
	"context"
	"errors"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/audit"
	"github.com/toolcrib/toolcrib/projections/runs"
)

// Event is an event with what the locker keeps for it.
type Event struct {
	event.Record
	Outcome   calls.Outcome `json:"outcome,omitempty" doc:"On the start of a call: unknown, if its attempt is over and it has no end."`
	Arguments string        `json:"arguments,omitempty"`
	Error     string        `json:"error,omitempty"`
	Result    string        `json:"result,omitempty"`
	Output    []byte        `json:"output,omitempty"`
	Expired   bool          `json:"expired,omitempty" doc:"The locker no longer has its content."`
}

// Search asks for part of the history.
type Search struct {
	audit.Filter
	After  int64 // only later positions
	Before int64 // only earlier ones, unless 0
	Newest bool  // newest first
	Limit  int   // unless 0

	Payloads bool // fill in calls' arguments, errors and results
	Output   bool // fill in agents' output
}

// maxRemembered bounds each of a walk's caches.
const maxRemembered = 10_000

var errEnough = errors.New("the limit is reached")

// History passes the events that a search finds to visit, which may not keep the pointer.
// It returns the position that it has looked up to.
func (r Reader) History(ctx context.Context, tenant string, s Search, visit func(*Event) error) (int64, error) {
	head, err := r.Log.Head(tenant)
	if err != nil {
		return 0, err
	}
	if err := r.Log.CatchUp(ctx); err != nil { // the index must reach that head
		return 0, err
	}
	w := walk{Reader: r, Search: s, tenant: tenant, last: head, visit: visit, abandoned: map[string][]int64{}, started: map[callID]calls.Call{}}
	if s.Before > 0 {
		w.last = min(head, s.Before-1)
	}
	if w.first, w.last, err = s.Bounds(r.Log.Views, tenant, s.After+1, w.last); err != nil || w.first > w.last {
		return max(head, s.After), err
	}
	index, err := s.Walk(r.Log.Views, tenant, s.Newest)
	if err != nil {
		return 0, err
	}
	if index.Narrows() {
		err = w.some(ctx, index)
	} else {
		err = w.all(ctx)
	}
	if errors.Is(err, errEnough) {
		return w.found.Position, nil
	}
	return head, err
}

// walk is a search under way. First and last close in as it goes.
type walk struct {
	Reader
	Search
	tenant      string
	first, last int64
	visit       func(*Event) error

	visited   int
	records   []event.Record
	found     Event
	key       string // of the payloads opened last, which a batch's calls share
	opened    []byte
	abandoned map[string][]int64    // by stream, the calls whose attempt is over and that have no end
	started   map[callID]calls.Call // the starts that a walk from the oldest has passed, until their ends
}

// all reads every commit.
func (w *walk) all(ctx context.Context) error {
	for c, err := range w.Log.Commits(w.tenant, w.first, w.last, w.Newest) {
		if err != nil {
			return err
		}
		if err := w.commit(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// some reads the commits that the index names.
func (w *walk) some(ctx context.Context, index *audit.Walk) error {
	top, err := w.Log.At(w.tenant, w.last) // the index knows a commit by its end, which may lie past last
	if err != nil {
		return err
	}
	for w.first <= w.last {
		from := w.first
		if w.Newest {
			if from = w.last; from >= top.Position {
				from = top.Last()
			}
		}
		end, err := index.Next(from)
		if err != nil || end < w.first || end > top.Last() {
			return err
		}
		c, err := w.Log.At(w.tenant, end)
		if err != nil {
			return err
		}
		if err := w.commit(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) commit(ctx context.Context, c *event.Commit) error {
	if w.records = w.records[:0]; w.Admits(c) {
		for r := range c.Records() {
			if r.Position >= w.first && r.Position <= w.last && w.Matches(r) {
				w.records = append(w.records, *r)
			}
		}
	}
	if w.Newest {
		slices.Reverse(w.records)
		w.last = c.Position - 1
	} else {
		w.first = c.Last() + 1
	}
	for _, r := range w.records {
		w.found = Event{Record: r}
		if err := w.judgeStart(&w.found); err != nil {
			return err
		}
		if len(w.Outcomes) > 0 && r.Type == (calls.Started{}).Type() && w.found.Outcome == "" {
			continue
		}
		if err := w.fill(ctx, c, &w.found); err != nil {
			return err
		}
		if err := w.visit(&w.found); err != nil {
			return err
		}
		if w.visited++; w.visited == w.Limit {
			return errEnough
		}
	}
	return ctx.Err()
}

// judgeStart covers the runner that is never heard of again, and so never ships a call's end.
func (w *walk) judgeStart(e *Event) error {
	if e.Type != (calls.Started{}).Type() {
		return nil
	}
	numbers, known := w.abandoned[e.Stream]
	if !known {
		var err error
		if numbers, err = w.abandonedIn(e.Stream); err != nil {
			return err
		}
		if len(w.abandoned) >= maxRemembered { // most belong to attempts that the walk has left behind
			clear(w.abandoned)
		}
		w.abandoned[e.Stream] = numbers
	}
	if _, found := slices.BinarySearch(numbers, gjson.GetBytes(e.Data, "call").Int()); found {
		e.Outcome = calls.Unknown
	}
	return nil
}

func (w *walk) abandonedIn(stream string) ([]int64, error) {
	open, err := audit.Unended(w.Log.Views, w.tenant, stream)
	if err != nil || len(open) == 0 {
		return nil, err
	}
	attempt := stream[len(calls.Stream("")):]
	s, err := runs.Get(w.Log.Views, w.tenant, run.Of(attempt))
	if err != nil || !s.Attempt(attempt).State.Over() {
		return nil, err
	}
	return audit.Unended(w.Log.Views, w.tenant, stream) // some may have ended just before the attempt did
}
