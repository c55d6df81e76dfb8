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

// LastTest returns a registration's latest test, or nil if none is kept. Its tools are judged by the allow-list and the pins as they are now.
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
	switch p.Probe, err = r.Probe(ctx, tenant, id); {
	case p.State.Over() && p.Reason == expired:
		return nil, err
	case err != nil || !p.Reachable:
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

// Handshake returns a registration's, or nil.
func (r Reader) Handshake(tenant string, server *registry.Server) (*Handshake, error) {
	last, found, err := handshakes.Last(r.Log.Views, tenant, server.Name, server.ID)
	if !found {
		return nil, err
	}
	return &Handshake{Handshake: last, Outdated: last.Revision != server.Revision}, err
}

// Prompt returns what a run was asked to do, or nothing once that has expired.
func (r Reader) Prompt(ctx context.Context, tenant string, spec *run.Spec) (string, error) {
	prompt, err := r.content(ctx, tenant, spec.Prompt)
	return string(prompt), err
}
