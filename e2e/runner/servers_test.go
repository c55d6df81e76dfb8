package runner_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

func TestRule1_TurnsGetNoServersAndNoWorkspace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--writable", r.Dir)
	r.addTracker()
	script := calling("tracker get_ticket") + "test -d .git && echo has a workspace; echo > " + r.Dir + "/file && echo writes outside; true"
	for _, kind := range []string{"coding", "chat", "huddle"} {
		id := r.dispatch(script, "--kind", kind)
		got, said := r.expect(id, run.Succeeded), r.Run("run", "logs", id)
		for sign, seen := range map[string]bool{
			"a server":     len(got.Servers) > 0,
			"a credential": len(got.Attempts[0].Secrets) > 0,
			"a tool":       strings.Contains(said, "nightly build"),
			"a workspace":  strings.Contains(said, "has a workspace"),
			"--writable":   strings.Contains(said, "writes outside"),
		} {
			if seen != (kind == "coding") {
				t.Errorf("a %s run has %s: %t\n%s", kind, sign, seen, said)
			}
		}
	}
}

func TestRule3_OnlyRevokeReachesARunningAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--lease", "1h") // so that no mere heartbeat could bring the news
	r.addTracker()
	cut, _ := r.addRemote("cut"), r.addRemote("kept")
	id := r.hold("")
	toCut, toKept := r.session(id, "cut"), r.session(id, "kept")

	r.Run("mcp", "set", "kept", "--allow", "echo")
	r.Run("mcp", "pause", "kept")
	inFlight := r.hang(toCut, cut)
	r.Run("mcp", "revoke", "cut")
	mustSay(t, <-inFlight, "revoked")
	mustSay(t, toCut.call("note"), "revoked")
	if got := cut.calls(); len(got) != 1 {
		t.Errorf("the revoked server got %d calls, want only the first", len(got))
	}
	mustSay(t, toKept.call("note"), "noted")

	servers := r.Home.Path("attempts", id, "servers")
	if len(workingIn(servers)) != 1 {
		t.Fatal("the stdio server is not running")
	}
	r.Run("mcp", "revoke", "tracker")
	crib.Eventually(t, "the stdio server has ended", func() bool { return len(workingIn(servers)) == 0 })
	r.open()
	r.expect(id, run.Succeeded)
	if dropped := r.events(id, "server.dropped"); len(dropped) != 2 {
		t.Errorf("the timeline has %d cuts, want 2", len(dropped))
	}
}

func TestRule10_ABrokenServerGivesNoToolsAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	serve := r.serve()
	r.addTracker()
	closed, other := httptest.NewServer(nil), httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	defer other.Close()
	crib.Must(t, os.WriteFile(r.path("plain"), nil, 0o644))
	causes := map[string]string{}
	for _, broken := range [][]string{
		{"unreachable", "refused", "--url", closed.URL},
		{"no-mcp", "404", "--url", other.URL},
		{"missing", "PATH", "--", "no-such-program"},
		{"not-executable", "permission denied", "--", r.path("plain")},
		{"exits", "status 3", "--", "sh", "-c", "echo out of cheese >&2; exit 3"},
	} {
		causes[broken[0]] = broken[1]
		r.Run(append([]string{"mcp", "add", broken[0]}, broken[2:]...)...)
	}

	id := r.dispatch(`cat "$TOOLCRIB_MCP_CONFIG"` + "\n" + calling("tracker get_ticket"))
	got, said, timeline := r.expect(id, run.Succeeded), r.Run("run", "logs", id), r.Run("run", "timeline", id)
	mustSay(t, said, "nightly build")
	if len(got.Servers) != len(causes)+1 {
		t.Errorf("the run shows %d servers", len(got.Servers))
	}
	for _, s := range got.Servers {
		if cause, broken := causes[s.Name]; broken {
			if s.Tools != 0 || strings.Contains(said, "/mcp/"+s.Name) {
				t.Errorf("%s has %d tools, or is in the config:\n%s", s.Name, s.Tools, said)
			}
			mustSay(t, lineWith(timeline, s.Name+" gives no tools"), cause)
			mustSay(t, lineWith(serve.Output(), s.Name+" gives no tools"), cause)
		}
	}
	mustSay(t, r.Try("", "exec", "--", "true").Stderr, "exits gives no tools")
	if test := r.Try("", "mcp", "test", "exits"); test.Status != 1 || !strings.Contains(test.Stdout+test.Stderr, "out of cheese") {
		t.Errorf("mcp test gave %+v", test)
	}

	r.Run("mcp", "set", "exits", "--required")
	if got := r.expect(r.dispatch("true"), run.Failed, "required server exits", "status 3"); got.Attempts[0].Started {
		t.Error("the agent started without a required server")
	}
	if got := r.Try("", "exec", "--", "true"); got.Status != 125 {
		t.Errorf("exec gave %+v", got)
	}
}

func TestRule10_AServerThatOffersNothingIsNamedAndIfRequiredFailsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.addTracker("--allow", "misspelt")
	mustSay(t, strings.Join(r.expect(r.dispatch("true"), run.Succeeded).Attempts[0].Warnings, "\n"), "server tracker", "none is offered")
	mustSay(t, r.Try("", "exec", "--", "true").Stderr, "server tracker", "none is offered")

	r.Run("mcp", "set", "tracker", "--required")
	if got := r.expect(r.dispatch("true"), run.Failed, "required server tracker gives no tools"); got.Attempts[0].Started {
		t.Error("the agent started without a required server")
	}
	mustSay(t, r.Run("mcp", "test", "tracker"), `"misspelt" matches no tool`)
}

func TestARunThatLosesARequiredServerDoesNotSucceed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.addTracker("--required")
	id := r.hold(calling("tracker get_ticket"))
	r.Run("mcp", "revoke", "tracker")
	crib.Eventually(t, "the server is cut", func() bool { return len(r.events(id, "server.dropped")) > 0 })
	r.open()
	if got := r.expect(id, run.Failed, "required server tracker was revoked"); *got.Attempts[0].Exit != 0 {
		t.Errorf("the agent did not go on to its end: %+v", got.Attempts[0])
	}
}

func TestServersAndTheCheckoutWaitForEachOtherOnlyIfTheyMust(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.commitFile("file", "text")
	r.Run("mcp", "add", "reader", "--required", "--", "sh", "-c", `test -f "$0/file" && exec toolcrib demo server`, "${workspace}")
	r.expect(r.dispatch(calling("reader get_ticket"), "--repo", r.Dir), run.Succeeded)

	r.Run("mcp", "remove", "reader")
	r.Run("mcp", "add", "stuck", "--timeout", "1h", "--", "sh", "-c", "cat > /dev/null")
	id := r.dispatch("true", "--repo", r.Dir, "--ref", "no-such-branch")
	r.expect(id, run.Failed, "no-such-branch")

	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	defer silent.Close()
	r.Run("mcp", "remove", "stuck")
	r.Run("mcp", "add", "broken", "--required", "--", "false")
	id = r.dispatch("true", "--repo", silent.URL+"/repo.git")
	r.expect(id, run.Failed, "required server broken")
	r.awaitNoRemains(id)
}

func lineWith(text, words string) string {
	for line := range strings.Lines(text) {
		if strings.Contains(line, words) {
			return line
		}
	}
	return ""
}

func TestRule12_ADeletedSecretFailsTheRunBeforeItsAgentStarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.addTracker()
	r.Run("secret", "remove", "key", "--force")
	got := r.expect(r.dispatch("true", "--retries", "3"), run.Failed, `"tracker"`, `"key"`)
	if len(got.Attempts) != 1 || got.Attempts[0].Started {
		t.Errorf("the attempts are %+v", got.Attempts)
	}
	exec := r.Try("", "exec", "--", "echo", "started")
	if mustSay(t, exec.Stderr, `"tracker"`, `"key"`); exec.Status != 125 || exec.Stdout != "" {
		t.Errorf("exec gave %+v", exec)
	}
	r.awaitNoRemains(got.ID)
	r.awaitDelivery()
}

func TestRule16_TheTimelineShowsCallsAsTheyHappen(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	s := r.addRemote("remote", "--allow", "note,hang")
	id := r.hold("")
	agent := r.session(id, "remote")
	agent.call("note")
	r.awaitOutcomes(id, "note:ok")
	agent.call("echo")
	r.hang(agent, s)
	r.awaitOutcomes(id, "note:ok echo:denied hang:")
	if usage := crib.JSON[struct{ Calls, Failures int }](r.Crib, "mcp", "usage", "remote"); usage.Calls < 2 || usage.Failures != 1 {
		t.Errorf("the usage is %+v", usage)
	}
	if state := r.show(id).State; state != run.Running {
		t.Errorf("the run is %s", state)
	}
}

func TestAServerThatTheAgentNeverListedIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.addTracker("--allow", "get_*")

	id := r.dispatch("true")
	mustSay(t, strings.Join(r.expect(id, run.Succeeded).Attempts[0].Warnings, "\n"), "never listed", "tracker")
	mustSay(t, r.Try("", "exec", "--", "true").Stderr, "never listed", "tracker")

	r.Run("mcp", "set", "tracker", "--required")
	r.expect(r.dispatch("true"), run.Failed, "never listed", "required server tracker")
	if got := r.Try("", "exec", "--", "true"); got.Status != 1 {
		t.Errorf("exec gave %+v", got)
	}

	id = r.dispatch(calling("tracker get_ticket"))
	r.expect(id, run.Succeeded)
	before, _, _ := strings.Cut(r.Run("run", "timeline", id), "get_ticket")
	mustSay(t, before, "listed 2 tools of tracker")
}
