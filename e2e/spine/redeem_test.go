package spine

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/handlers/queries"
	"github.com/toolcrib/toolcrib/projections/ledger"
	"github.com/toolcrib/toolcrib/projections/usage"
)

func TestRule5_AHundredRacingRedemptionsGiveOneSuccess(t *testing.T) {
	p := newPlane(t, "--lease", "1h")
	p.dispatch()
	url := p.URL() + "/v1/attempts/" + p.claim().Attempt.ID + "/credentials"

	replies, start := make([]reply, 100), make(chan struct{})
	var racers sync.WaitGroup
	for i := range replies {
		racers.Go(func() {
			<-start
			replies[i] = request(p.runner.Token(), http.MethodPost, url, "")
		})
	}
	close(start)
	racers.Wait()

	statuses := map[int]int{}
	for _, r := range replies {
		if statuses[r.status]++; strings.Contains(r.body, marker) != (r.status == http.StatusOK) {
			t.Errorf("a reply with the status %d: %s", r.status, r.body)
		}
	}
	if !maps.Equal(statuses, map[int]int{http.StatusOK: 1, http.StatusConflict: 99}) {
		t.Errorf("the statuses were %v", statuses)
	}
	granted, refused, entries := p.count("credentials.redeemed"), p.count("credentials.refused"), len(crib.JSON[[]ledger.Entry](p.Crib, "audit", "ledger"))
	if granted != 1 || refused != 99 || entries != 100 {
		t.Errorf("the log has %d redemptions and %d refusals, and the ledger %d entries", granted, refused, entries)
	}
}

func TestRule5_ARedemptionOutlastsACrash(t *testing.T) {
	p := newPlane(t, "--lease", "1h")
	p.dispatch()
	first := p.claim().Attempt.ID
	_, err := p.Client(p.Run("token", "create", "theirs", "--as", "runner")).Redeem(t.Context(), first)
	wantRefusal(t, "another runner", err, refuse.KindForbidden)
	_, err = p.runner.Redeem(t.Context(), first)
	crib.Must(t, err)

	p.process.End(syscall.SIGKILL)
	p.serve("--lease", "1h")
	_, err = p.runner.Redeem(t.Context(), first)
	wantRefusal(t, "after the crash", err, refuse.KindConflict)

	// This is what a runner does whose reply was lost.
	crib.Must(t, p.runner.End(t.Context(), first, run.End{State: run.Failed, Transient: true}))
	grant, err := p.runner.Redeem(t.Context(), p.claim().Attempt.ID)
	if crib.Must(t, err); grant.Servers[0].Env[0].Value != marker {
		t.Errorf("the next attempt got %+v", grant)
	}
}

func TestRule19_ASilentRunnerIsFencedButItsCallsAreTaken(t *testing.T) {
	p := newPlane(t, "--lease", "1h")
	id := p.dispatch()
	attempt, ctx := p.claim().Attempt.ID, t.Context()
	crib.Must(t, p.runner.Report(ctx, attempt, "", run.Report{Starting: true}))
	p.process.End(syscall.SIGTERM)
	p.serve("--lease", "100ms")

	if r := p.Try("", "run", "wait", id); r.Status != 1 || !strings.Contains(r.Stderr, "lost the lease") {
		t.Fatalf("run wait: %+v", r)
	}
	_, err := p.runner.Redeem(ctx, attempt)
	wantRefusal(t, "redeeming", err, refuse.KindConflict)
	_, err = p.runner.Heartbeat(ctx, attempt, run.Orders{})
	wantRefusal(t, "a heartbeat", err, refuse.KindConflict)
	wantRefusal(t, "finishing", p.runner.End(ctx, attempt, run.End{State: run.Succeeded}), refuse.KindConflict)

	p.ship(attempt, 0, calls.Call{Number: 1, Server: "git", Tool: "log", At: time.Now(), Outcome: calls.OK})
	if shown := crib.JSON[queries.Run](p.Crib, "run", "show", id); shown.State != run.Failed || len(shown.Attempts) != 1 || p.usage().Calls != 1 {
		t.Errorf("the run is %s after %d attempts, with %d calls", shown.State, len(shown.Attempts), p.usage().Calls)
	}
}

func (p *plane) ship(attempt string, from int64, made ...calls.Call) {
	p.t.Helper()
	to := from + int64(len(made))
	version, err := p.runner.ShipCalls(p.t.Context(), attempt, &calls.Batch{From: from, To: to, Calls: made})
	if crib.Must(p.t, err); version != to {
		p.t.Fatalf("the stream stands at %d, want %d", version, to)
	}
}

func (p *plane) usage() usage.Report { return crib.JSON[usage.Report](p.Crib, "mcp", "usage", "git") }
