package spine

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/handlers/client"
)

const marker = "marker-4f1d9c7e2b"

// plane is a control plane with a secret, a server and an agent. The test is its runner.
type plane struct {
	*crib.Crib
	t       *testing.T
	process *crib.Process
	runner  *client.Client
}

func newPlane(t *testing.T, flags ...string) *plane {
	t.Helper()
	t.Parallel()
	p := &plane{Crib: crib.New(t), t: t}
	p.serve(flags...)
	p.Pipe(marker, "secret", "set", "pat")
	p.Run("mcp", "add", "git", "--env", "PAT=${secret:pat}", "--", "git-server")
	p.Run("agent", "add", "coder", "--", "true")
	p.runner = p.Client(p.Run("token", "create", "ours", "--as", "runner"))
	return p
}

func (p *plane) serve(flags ...string) { p.process = p.Serve(append(flags, "--no-runner")...) }

func (p *plane) dispatch(flags ...string) string {
	return p.Run(append([]string{"run", "start", "--agent", "coder", "--detach", "work"}, flags...)...)
}

func (p *plane) claim() *run.Assignment {
	p.t.Helper()
	for range 6 {
		assignment, err := p.runner.Claim(p.t.Context(), run.Claim{})
		if crib.Must(p.t, err); assignment != nil {
			return assignment
		}
	}
	p.t.Fatal("no run was offered")
	return nil
}

// count returns how many events of a type the log holds.
func (p *plane) count(eventType string) int {
	return len(p.Events("audit", "log", "--type", eventType))
}

// reply is an answer of the HTTP API. Its status is 0 if none came.
type reply struct {
	status     int
	kind, body string
}

func request(token, method, url, body string) reply {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return reply{body: err.Error()}
	}
	r.Header.Set("Authorization", "Bearer "+token)
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body) // what is missing of it fails the test
	return reply{answer.StatusCode, answer.Header.Get("Content-Type"), string(text)}
}

func wantRefusal(t *testing.T, what string, err error, kind refuse.Kind) {
	t.Helper()
	if refuse.KindOf(err) != kind {
		t.Errorf("%s: got %v, want a refusal of the kind %s", what, err, kind)
	}
}
