package api

import (
	"cmp"
	"context"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/handlers/queries"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/projections/active"
	"github.com/toolcrib/toolcrib/projections/audit"
	"github.com/toolcrib/toolcrib/projections/ledger"
	"github.com/toolcrib/toolcrib/projections/runs"
)

type eventSearch struct {
	Run      string    `query:"run"`
	Server   string    `query:"server"`
	Types    []string  `query:"type" doc:"Types, globs or first words, such as call or run.ended, with commas between."`
	Since    time.Time `query:"since"`
	After    int64     `query:"after" minimum:"0" doc:"Only later positions."`
	Before   int64     `query:"before" minimum:"0" doc:"Only earlier positions."`
	Newest   bool      `query:"newest" doc:"Newest first."`
	Limit    int       `query:"limit" minimum:"0"`
	Payloads bool      `query:"payloads" doc:"Add the calls' arguments, errors and results."`
	Output   bool      `query:"output" doc:"Add the agents' output."`
	Wait     bool      `query:"wait" doc:"If nothing is found, wait up to 20 s for something."`
}

type ledgerSearch struct {
	Page
	Run string `query:"run"`
}

func init() { subjects = append(subjects, eventRoutes) }

func eventRoutes(s *server) {
	serve(s, operation{route: "GET /v1/events", level: access.Viewer, summary: "Search the history; the reply is JSON Lines, a line an event"}, s.events)
	answer(s, operation{route: "GET /v1/ledger", level: access.Viewer, summary: "List the requests for credentials, newest first"},
		func(_ context.Context, caller access.Caller, in *ledgerSearch) ([]ledger.Entry, error) {
			id, err := s.wholeID(caller.Tenant, in.Run)
			if err != nil {
				return nil, err
			}
			return ledger.List(s.Log.Views, caller.Tenant, id, in.Before, in.Limit)
		})
}

// wholeID returns the id of the run that a filter names, if it names one.
func (s *server) wholeID(tenant, prefix string) (string, error) {
	if prefix == "" {
		return "", nil
	}
	found, err := runs.Find(s.Log.Views, tenant, prefix)
	if err != nil {
		return "", err
	}
	return found.Spec.ID, nil
}

func (s *server) events(ctx context.Context, caller access.Caller, in *eventSearch) (_ *huma.StreamResponse, err error) {
	search := queries.Search{
		Filter: audit.Filter{Server: in.Server, Since: in.Since},
		After:  in.After, Before: in.Before, Newest: in.Newest, Limit: in.Limit, Payloads: in.Payloads, Output: in.Output,
	}
	if search.Run, err = s.wholeID(caller.Tenant, in.Run); err != nil {
		return nil, err
	}
	if search.Types, err = audit.ExpandTypes(in.Types); err != nil {
		return nil, err
	}
	if in.Server != "" {
		if entry, err := active.Entry(s.Log.Views, caller.Tenant, in.Server); err != nil || entry.Version == 0 {
			return nil, cmp.Or(err, registry.NoSuchServer(in.Server))
		}
	}
	return lines(s, func(w *lineWriter[queries.Event]) error {
		wait, done := s.waiting(ctx)
		defer done()
		return s.Log.Await(wait, func() (_ bool, err error) {
			if err := active.Recheck(s.Log.Views, caller); err != nil {
				return false, err
			}
			search.After, err = s.read.History(ctx, caller.Tenant, search, w.write)
			return w.written || !in.Wait, err
		}, eventlog.Topic{Tenant: caller.Tenant})
	}), nil
}
