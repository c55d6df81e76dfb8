package queries

import (
	"context"
	"time"

	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/handshakes"
	"github.com/toolcrib/toolcrib/projections/runs"
)

// Test is a probe with the time when it was asked for.
type Test struct {
	Probe
	Time time.Time
}

// LastTest returns a registration's latest test, or nil. Its tools are judged by the allow-list and the pins as they are now.
func (r Reader) LastTest(ctx context.Context, tenant string, now *registry.Server) (*Test, error) {
	id, err := handshakes.LastTest(r.Log.Views, tenant, now.Name, now.ID)
	if id == "" {
		return nil, err
	}
	s, err := runs.Get(r.Log.Views, tenant, id)
	if err != nil {
		return nil, err
	}
	p := Test{Time: s.Dispatched}
	if p.Probe, err = r.Probe(ctx, tenant, id); err != nil || !p.Reachable {
		return &p, err
	}
	names := make([]string, len(p.Tools))
	for i := range p.Tools {
		tool := &p.Tools[i]
		names[i], tool.Allowed, tool.Withheld = tool.Name, now.Allows(tool.Name), now.Withholds(tool.Name, tool.Digest)
	}
	if p.Unmatched, p.Changes = now.Unmatched(names), nil; now.Pinned != nil {
		p.Changes, err = r.changes(ctx, tenant, now.Pinned, p.Tools)
	}
	return &p, err
}

// Handshake is the last time that a run or a test brought a registration up, or tried to.
type Handshake struct {
	handshakes.Handshake
	// Outdated says that the registration has been changed since.
	Outdated bool
}

// Handshakes returns a function that finds a registration's, which is nil if none is known.
// It reads each run once, as one run has usually brought up most servers.
func (r Reader) Handshakes(tenant string) func(*registry.Server) (*Handshake, error) {
	given := map[string][]registry.Ref{}
	return func(server *registry.Server) (*Handshake, error) {
		last, found, err := handshakes.Last(r.Log.Views, tenant, server.Name)
		if !found {
			return nil, err
		}
		if given[last.Run()] == nil {
			s, err := runs.Get(r.Log.Views, tenant, last.Run())
			if err != nil {
				return nil, err
			}
			given[last.Run()] = s.Spec.Servers
		}
		for _, ref := range given[last.Run()] {
			if ref.Name == server.Name && ref.ID == server.ID {
				return &Handshake{Handshake: last, Outdated: ref.Revision != server.Revision}, nil
			}
		}
		return nil, nil
	}
}

// Prompt returns what a run was asked to do, or nothing once that has expired.
func (r Reader) Prompt(ctx context.Context, tenant string, spec *run.Spec) (string, error) {
	prompt, err := r.content(ctx, tenant, spec.Prompt)
	return string(prompt), err
}
