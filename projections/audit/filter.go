package audit

import (
	"slices"
	"strings"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Filter picks events. An empty field picks all.
type Filter struct {
	Run, Server, Actor string
	Types              []string // exact; see ExpandTypes
	Since, Until       time.Time

	// These pick only calls. Unknown also picks each start, as only a reader can tell whether an end may still come.
	Tool     string
	Outcomes []calls.Outcome
}

// ExpandTypes returns the event types that the patterns stand for: a type, a glob, or a first word such as "call".
func ExpandTypes(patterns []string) ([]string, error) {
	var types []string
	for _, pattern := range patterns {
		found := slices.DeleteFunc(event.Types(), func(t string) bool {
			return !registry.Match(pattern, t) && !strings.HasPrefix(t, pattern+".")
		})
		if len(found) == 0 {
			return nil, refuse.Invalid("there is no event type %.40q: use one of %s", pattern, strings.Join(event.Types(), ", "))
		}
		types = append(types, found...)
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}

// ExpandOutcomes returns the outcomes that the words stand for. "failed" is all that usage counts as a failure.
func ExpandOutcomes(words []string) (outcomes []calls.Outcome, err error) {
	for _, word := range words {
		found := slices.DeleteFunc([]calls.Outcome{calls.OK, calls.Failed, calls.Denied, calls.Cancelled, calls.Unknown}, func(o calls.Outcome) bool {
			return string(o) != word && (word != "failed" || !o.IsFailure())
		})
		if len(found) == 0 {
			return nil, refuse.Invalid("there is no outcome %.40q: use ok, error, denied, cancelled or unknown, or failed for any failure", word)
		}
		outcomes = append(outcomes, found...)
	}
	slices.Sort(outcomes)
	return slices.Compact(outcomes), nil
}

// Admits reports whether the filter may pick any event of a commit.
func (f *Filter) Admits(c *event.Commit) bool {
	return (f.Run == "" || runOf(c.Stream) == f.Run) && (f.Actor == "" || c.Actor == f.Actor) &&
		!c.Time.Before(f.Since) && (f.Until.IsZero() || !c.Time.After(f.Until))
}

// Matches reports whether it picks an event of such a commit.
func (f *Filter) Matches(r *event.Record) bool {
	switch {
	case len(f.Types) > 0 && !slices.Contains(f.Types, r.Type):
		return false
	case f.Server == "" && f.Tool == "" && len(f.Outcomes) == 0:
		return true
	case isCall(r):
		return f.matchesCall(glanceAt(r.Data))
	case f.Tool != "" || len(f.Outcomes) > 0:
		return false
	}
	about := false
	eachServer(r, func(name string) { about = about || name == f.Server })
	return about
}

func (f *Filter) matchesCall(call glance) bool {
	outcome := calls.Outcome(call.outcome)
	if outcome == "" {
		outcome = calls.Unknown
	}
	return (f.Server == "" || string(call.server) == f.Server) && (f.Tool == "" || string(call.tool) == f.Tool) &&
		(len(f.Outcomes) == 0 || slices.Contains(f.Outcomes, outcome))
}

// Walk begins a walk through a tenant's commits, from the newest or from the oldest.
func (f *Filter) Walk(q rows.Querier, tenant string, newest bool) (*Walk, error) {
	w := &Walk{q: q, tenant: tenant, newest: newest}
	if f.Run != "" {
		w.require(facet(byRun, f.Run))
	}
	if f.Actor != "" {
		w.require(facet(byActor, f.Actor))
	}
	var types, failures []cursor
	for _, t := range f.Types {
		types = append(types, facet(byType, t))
	}
	w.require(types...)
	if f.Server != "" || f.Tool != "" {
		w.require(facet(bySubject, f.Server, "", f.Tool))
	}
	if slices.Contains(f.Outcomes, calls.OK) {
		return w, nil
	}
	for _, outcome := range f.Outcomes {
		if failures = append(failures, facet(bySubject, f.Server, string(outcome), f.Tool)); outcome == calls.Unknown {
			ends, err := rows.Column[int64](q, `SELECT last FROM unended WHERE tenant = ? ORDER BY iif(?, -last, last)`, tenant, newest)
			if err != nil {
				return nil, err
			}
			failures = append(failures, cursor{ahead: ends, done: true})
		}
	}
	w.require(failures...)
	return w, nil
}
