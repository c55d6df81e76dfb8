// Package audit tests the history, its proofs, export and apply, and monitoring, through the built binary.
package audit

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/handlers/client"
	"github.com/toolcrib/toolcrib/projections/usage"
)

const marker = "marker-8c41d07b93"

// plane is a control plane with a secret and the sample server. The test plays the runner.
type plane struct {
	*crib.Crib
	t       testing.TB
	process *crib.Process
	api     *client.Client
}

func newPlane(t testing.TB, env ...string) *plane {
	t.Helper()
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	p := &plane{Crib: crib.New(t).With(env...), t: t}
	p.serve()
	p.api = p.Client(p.Token())
	p.Pipe(marker, "secret", "set", "key")
	p.Run("mcp", "add", "tracker", "--env", "TRACKER_KEY=${secret:key}", "--allow", "get_*", "--", "toolcrib", "demo", "server")
	return p
}

func (p *plane) serve() { p.process = p.Serve("--no-runner", "--lease", "1h") }
func (p *plane) stop()  { p.process.End(syscall.SIGTERM) }

// as returns the same plane for the holder of a new token.
func (p *plane) as(tenant, level string) *plane {
	token := p.Run("token", "create", level, "--as", level, "--tenant", tenant)
	return &plane{Crib: p.With("TOOLCRIB_TOKEN=" + token), t: p.t, api: p.Client(token)}
}

// attempt is one that the test holds.
type attempt struct {
	*plane
	id      string
	shipped int64
}

func (p *plane) begin() *attempt {
	p.t.Helper()
	assignment, err := p.api.Exec(p.t.Context(), "", run.Exec{Program: "script"})
	crib.Must(p.t, err)
	return &attempt{plane: p, id: assignment.Attempt.ID}
}

// call is a call of the tracker's, with what the locker keeps.
type call struct {
	tool               string
	outcome            calls.Outcome
	arguments, failure string
}

func (a *attempt) ship(made ...call) {
	a.t.Helper()
	b := &calls.Batch{From: a.shipped}
	for _, c := range made {
		a.shipped++
		b.To, b.Calls = a.shipped, append(b.Calls, calls.Call{
			Number: a.shipped, Server: "tracker", Tool: c.tool, At: time.Now(), Outcome: c.outcome, Micros: 1500,
			Slot: b.AddPayload(calls.Payload{Arguments: []byte(c.arguments), Error: []byte(c.failure)}),
		})
	}
	_, err := a.api.ShipCalls(a.t.Context(), a.id, b)
	crib.Must(a.t, err)
}

// shipOne ships a call just as it is given.
func (a *attempt) shipOne(c calls.Call, payload calls.Payload) {
	a.t.Helper()
	b := &calls.Batch{From: a.shipped, To: a.shipped + 1}
	c.Server, c.At, c.Slot = "tracker", time.Now(), b.AddPayload(payload)
	a.shipped, b.Calls = b.To, []calls.Call{c}
	_, err := a.api.ShipCalls(a.t.Context(), a.id, b)
	crib.Must(a.t, err)
}

func (p *plane) usage(server string) usage.Report {
	return crib.JSON[usage.Report](p.Crib, "mcp", "usage", server)
}

// onTerminal returns all that a command writes to one.
func (p *plane) onTerminal(args ...string) string {
	cmd := p.Command(args...)
	terminal, err := pty.Start(cmd)
	crib.Must(p.t, err)
	shown, _ := io.ReadAll(terminal) // it ends in an error when the command does
	crib.Must(p.t, errors.Join(cmd.Wait(), terminal.Close()))
	return string(shown)
}

// refuses runs a command that must exit with 1 and say why.
func refuses(t testing.TB, c *crib.Crib, why string, args ...string) {
	t.Helper()
	if r := c.Try("", args...); r.Status != 1 || !strings.Contains(r.Stderr, why) {
		t.Errorf("toolcrib %q: got %+v, want status 1 and %q", args, r, why)
	}
}
