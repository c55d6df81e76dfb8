package queries

import (
	"context"
	"errors"
	"slices"

	"github.com/segmentio/encoding/json"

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

var errEnough = errors.New("the limit is reached")

const indexPage = 256

// History passes the events that a search finds to visit, which may not keep the pointer.
// It returns the position that it has looked up to.
func (r Reader) History(ctx context.Context, tenant string, s Search, visit func(*Event) error) (int64, error) {
	last, err := r.Log.Head(tenant)
	if err != nil {
		return 0, err
	}
	if err := r.Log.CatchUp(ctx); err != nil { // the index must reach that head
		return 0, err
	}
	first, err := s.Start(r.Log.Views, tenant, last)
	if err != nil {
		return 0, err
	}
	w := walk{Reader: r, Search: s, tenant: tenant, first: max(first, s.After+1), last: last, visit: visit}
	if s.Before > 0 {
		w.last = min(last, s.Before-1)
	}
	if err := w.all(ctx); !errors.Is(err, errEnough) {
		return last, err
	}
	return w.found.Position, nil
}

// walk is a search under way. First and last close in as it goes.
type walk struct {
	Reader
	Search
	tenant      string
	first, last int64
	visit       func(*Event) error

	visited int
	found   Event
	key     string // of the payloads opened last, which a batch's calls share
	opened  []byte
}

func (w *walk) all(ctx context.Context) error {
	for w.first <= w.last && ctx.Err() == nil {
		var ends []int64
		switch {
		case w.Indexed():
			top, err := w.Log.At(w.tenant, w.last)
			if err != nil {
				return err
			}
			if ends, err = w.Commits(w.Log.Views, w.tenant, w.first, top.Last(), w.Newest, indexPage); err != nil || len(ends) == 0 {
				return err
			}
		case w.Newest:
			ends = []int64{w.last}
		default:
			ends = []int64{w.first}
		}
		for _, end := range ends {
			c, err := w.Log.At(w.tenant, end)
			if err != nil {
				return err
			}
			if err := w.commit(ctx, c); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (w *walk) commit(ctx context.Context, c *event.Commit) error {
	records := make([]event.Record, 0, c.Count)
	for r := range c.Records() {
		if r.Position >= w.first && r.Position <= w.last && w.Matches(r) {
			records = append(records, *r)
		}
	}
	if w.Newest {
		slices.Reverse(records)
		w.last = c.Position - 1
	} else {
		w.first = c.Last() + 1
	}
	for _, r := range records {
		w.found = Event{Record: r}
		if err := w.fill(ctx, &w.found); err != nil {
			return err
		}
		if err := w.visit(&w.found); err != nil {
			return err
		}
		if w.visited++; w.visited == w.Limit {
			return errEnough
		}
	}
	return nil
}

func (w *walk) fill(ctx context.Context, e *Event) (err error) {
	started := e.Type == calls.Started{}.Type()
	switch {
	case w.Output && e.Type == run.OutputWritten{}.Type():
		var written run.OutputWritten
		if err := json.Unmarshal(e.Data, &written); err != nil {
			return err
		}
		e.Output, err = w.content(ctx, w.tenant, written.Key)
		e.Expired = e.Output == nil
	case started || w.Payloads && e.Type == calls.Ended{}.Type():
		var call calls.Call
		if err := json.Unmarshal(e.Data, &call); err != nil {
			return err
		}
		if started {
			e.Outcome, err = w.outcomeOfStart(e.Stream, call.Number)
		}
		if err == nil && w.Payloads && call.Payloads != "" {
			err = w.fillPayload(ctx, e, &call)
		}
	}
	return err
}

func (w *walk) fillPayload(ctx context.Context, e *Event, call *calls.Call) (err error) {
	if w.key != call.Payloads {
		w.key = call.Payloads
		w.opened, err = w.content(ctx, w.tenant, w.key)
	}
	p := calls.PayloadAt(w.opened, call.Slot)
	e.Arguments, e.Error, e.Result, e.Expired = string(p.Arguments), string(p.Error), string(p.Result), w.opened == nil
	return err
}

// outcomeOfStart covers the runner that is never heard of again, and so never ships an end.
func (w *walk) outcomeOfStart(stream string, call int64) (calls.Outcome, error) {
	open, err := audit.Unended(w.Log.Views, w.tenant, stream, call)
	if err != nil || !open {
		return "", err
	}
	attempt := stream[len(calls.Stream("")):]
	s, err := runs.Get(w.Log.Views, w.tenant, run.Of(attempt))
	if err != nil || !s.Attempt(attempt).State.Over() {
		return "", err
	}
	return calls.Unknown, nil
}
