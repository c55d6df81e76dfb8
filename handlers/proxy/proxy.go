// Package proxy stands between one attempt's agent and its servers.
package proxy

import (
	"context"
	"crypto/rand"

	"github.com/toolcrib/toolcrib/domain/run"
)

// Proxy serves one attempt.
type Proxy struct {
	token   string
	reports []run.ServerReport
}

// Start brings up all servers in parallel and listens on a loopback port. A server that fails
// is in Reports, and is no error. ctx bounds only the start.
func Start(_ context.Context, config Config) (*Proxy, error) {
	p := &Proxy{token: rand.Text()}
	for _, s := range config.Servers {
		p.reports = append(p.reports, run.ServerReport{Name: s.Name, Stage: "start", Reason: "the relay is not built yet"})
	}
	return p, nil
}

// Reports says how bringing up each server went, in the order of the config.
func (p *Proxy) Reports() []run.ServerReport { return p.reports }

// Endpoints lists the servers that have something to offer.
func (p *Proxy) Endpoints() []Endpoint { return nil }

// Token is the bearer token that every request needs. It is good for this proxy only.
func (p *Proxy) Token() string { return p.token }

// Cut ends a server at once, with the calls in flight to it. Later calls are denied.
func (p *Proxy) Cut(server, reason string) {}

// Close stops listening, ends every call and server, and waits for them. It leaves the spool open.
func (p *Proxy) Close() {}
