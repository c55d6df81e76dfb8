package audit

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/handlers/queries"
	"github.com/toolcrib/toolcrib/projections/runs"
)

func TestTheLogIsFilteredFromTheCommandLine(t *testing.T) {
	p := newPlane(t)
	a := p.begin()
	a.ship(call{tool: "get_ticket", outcome: calls.OK}, call{tool: "get_ticket", outcome: calls.Failed}, call{tool: "delete_ticket", outcome: calls.Denied})
	p.as("default", "admin").Run("mcp", "pause", "tracker")
	at := p.Events("audit", "log")[2].Time.In(time.FixedZone("", 2*3600)).Format(time.RFC3339Nano)
	for flags, want := range map[string]string{
		"--run " + a.id[:6]:                    "[3 4 5 6 7]",
		"--server tracker":                     "[2 3 5 6 7 9]",
		"--type secret,*.paused":               "[1 9]",
		"--tool get_ticket --outcome failed":   "[6]",
		"--server tracker --outcome ok,denied": "[5 7]",
		"--actor admin":                        "[9]",
		"--since " + at + " --until " + at:     "[3 4]",
		"--since 1h --after 7":                 "[8 9]",
		"--until 1h":                           "[]",
		"--type call --last 2":                 "[6 7]",
		"--last 0":                             "[]",
	} {
		var got []int64
		for _, e := range p.Events(append([]string{"audit", "log"}, strings.Fields(flags)...)...) {
			got = append(got, e.Position)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", flags, got, want)
		}
	}
	refuses(t, p.Crib, "there is no outcome", "audit", "log", "--outcome", "bad")
	refuses(t, p.Crib, "there is no server", "audit", "log", "--server", "traker")
	if r := p.Try("", "audit", "log", "--since", "01/02/2027"); r.Status != 2 || !strings.Contains(r.Stderr, "is no time") {
		t.Errorf("an ambiguous date: %+v", r)
	}
}

func TestFollowingGoesOnAcrossARestartWithNothingTwice(t *testing.T) {
	p := newPlane(t)
	following := p.Start("audit", "log", "--follow", "--csv", "--type", "agent")
	for i, name := range []string{"first", "second", "third"} {
		p.Run("agent", "add", name, "--", "true")
		crib.Eventually(t, name+" is printed", func() bool { return strings.Contains(following.Output(), "agent/"+name) })
		if i == 1 {
			p.stop()
			p.serve()
		}
	}
	if output := following.Output(); strings.Count(output, ",agent.added,") != 3 || strings.Count(output, "position,") != 1 {
		t.Errorf("got:\n%s", output)
	}
}

func TestTextStaysTextInATerminalAndASpreadsheet(t *testing.T) {
	p := newPlane(t)
	const steering = "\x1b]0;title\a\r\n9\u009b2J\u202e\x7f"
	a := p.begin()
	for _, text := range []string{steering, "=1+1", "+1", "-1", "@A1", "\t=1", " =1", "a;=1+1", "＝1"} {
		a.ship(call{tool: text, outcome: calls.Failed, arguments: text, failure: text})
	}
	for _, command := range []string{"audit log --payloads", "audit log --payloads --json", "audit log --payloads --csv", "mcp usage tracker", "mcp usage tracker --json", "run timeline " + run.Of(a.id), "run timeline --json " + run.Of(a.id)} {
		if text := p.onTerminal(strings.Fields(command)...); strings.ContainsAny(text, "\x1b\a\u009b\u202e\x7f") || strings.Contains(text, "\n9") && !strings.Contains(command, "csv") || !strings.Contains(text, "title") {
			t.Errorf("%s shows %q", command, text)
		}
	}

	text := p.Run("audit", "log", "--payloads", "--csv", "--type", "call")
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(rows) != 10 || strings.Count(text, "\n") != 9 {
		t.Fatalf("%v in:\n%s", err, text)
	}
	for _, cell := range strings.Split(strings.Join(slices.Concat(rows...), ";"), ";") {
		if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
			t.Errorf("a spreadsheet would run %q", cell)
		}
	}
	if tool := rows[2][slices.Index(rows[0], "tool")]; tool != "'=1+1" {
		t.Errorf("the tool reads %q", tool)
	}
	if e := p.Events("audit", "log", "--payloads", "--tool", steering); len(e) != 1 || e[0].Arguments != steering {
		t.Errorf("JSON Lines must keep the text whole: %+v", e)
	}
}

func TestStateIsTheRegistryAsItStoodAtEachPosition(t *testing.T) {
	p := newPlane(t)
	lists := func() string {
		return fmt.Sprint(crib.JSON[any](p.Crib, "mcp", "list"), crib.JSON[any](p.Crib, "agent", "list"), crib.JSON[any](p.Crib, "token", "list"))
	}
	seen := []string{2: lists()}
	for _, command := range []string{
		"mcp add tracker --role qa -- other", "mcp set tracker --allow search", "mcp pause tracker --role qa", "agent add coder -- true",
		"token create ci --as viewer", "mcp revoke tracker", "mcp remove tracker", "agent remove coder", "token revoke ci",
		"connection add sso --token-url https://example.invalid/token --client-id id --client-secret ${secret:key}",
	} {
		p.Run(strings.Fields(command)...)
		seen = append(seen, lists())
	}
	p.Pipe("second-value", "secret", "set", "key")
	events := p.Events("audit", "log")
	for position := 2; position < len(seen); position++ {
		at := []string{fmt.Sprint(position), events[position-1].Time.Format(time.RFC3339Nano)}[position%2]
		state := crib.JSON[map[string]any](p.Crib, "audit", "state", "--at", at)
		if got := fmt.Sprint(state["servers"], state["agents"], state["tokens"]); got != seen[position] {
			t.Errorf("at %s:\ngot  %s\nwant %s", at, got, seen[position])
		}
	}
	then, now := crib.JSON[queries.State](p.Crib, "audit", "state", "--at", "11"), crib.JSON[queries.State](p.Crib, "audit", "state")
	if then.Secrets[0].Version != 1 || len(then.Connections) != 0 || now.Secrets[0].Version != 2 || len(now.Connections) != 1 {
		t.Errorf("then %+v, now %+v", then, now)
	}
	if before := crib.JSON[queries.State](p.Crib, "audit", "state", "--at", "7d"); before.Position != 0 || len(before.Servers) != 0 {
		t.Errorf("before the first event: %+v", before)
	}
	refuses(t, p.Crib, "the log ends at 13", "audit", "state", "--at", "14")
}

func TestRunShowGivesWhatEachAttemptHadWhateverChangedSince(t *testing.T) {
	p := newPlane(t)
	p.Run("agent", "add", "coder", "--env", "MODEL_KEY=${secret:key}", "--", "true")
	id := p.Run("run", "start", "--agent", "coder", "--retries", "1", "--detach", "work")
	for _, tool := range []string{"get_old", "get_new"} {
		assignment, err := p.api.Claim(t.Context(), run.Claim{})
		crib.Must(t, err)
		attempt := assignment.Attempt.ID
		_, err = p.api.Redeem(t.Context(), attempt)
		crib.Must(t, err)
		crib.Must(t, p.api.Report(t.Context(), attempt, "up", run.Report{Servers: []run.ServerReport{{Name: "tracker", Tools: []run.Tool{{Name: tool, Allowed: true}}}}}))
		crib.Must(t, p.api.End(t.Context(), attempt, run.End{State: run.Failed, Transient: true}))
		p.Pipe(tool, "secret", "set", "key")
		p.Run("mcp", "set", "tracker", "--allow", "later", "--timeout", "1s")
	}
	p.Run("mcp", "remove", "tracker")
	shown := strings.Join(strings.Fields(p.Run("run", "show", crib.JSON[[]runs.Summary](p.Crib, "run", "list")[0].ID)), " ")
	for _, want := range []string{
		"server tracker (revision 1, scope: tenant)", "env TRACKER_KEY=${secret:key}", "allow get_*", "timeout 10m0s",
		"attempt " + id + ".1 secrets key v1 tools 1: get_old", "attempt " + id + ".2 secrets key v2 tools 1: get_new", "agent's own secrets: key v2",
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("%q is not in: %s", want, shown)
		}
	}
}

func TestTheEndOfASlowCallHasItsArguments(t *testing.T) {
	p := newPlane(t)
	ours, other := p.begin(), p.begin()
	ours.shipOne(calls.Call{Number: 100, Tool: "get_slowly"}, calls.Payload{Arguments: []byte("ours")})
	other.shipOne(calls.Call{Number: 100, Tool: "get_slowly"}, calls.Payload{Arguments: []byte("another run's")})
	ours.shipOne(calls.Call{Number: 101, Tool: "get_slowly"}, calls.Payload{Arguments: []byte("another call's")})
	ours.shipOne(calls.Call{Number: 100, Tool: "get_slowly", Outcome: calls.Failed, Announced: true}, calls.Payload{Error: []byte("timed out")})
	for _, flags := range []string{"", "--outcome error", "--last 1"} {
		events := p.Events(strings.Fields("audit log --payloads " + flags)...)
		if end := events[len(events)-1]; end.Arguments != "ours" || end.Error != "timed out" || end.Expired {
			t.Errorf("with %q: %+v", flags, end)
		}
	}
}

func TestEachNameInUsageFindsItsCalls(t *testing.T) {
	p := newPlane(t)
	a := p.begin()
	for i, c := range []calls.Call{{Tool: "triage"}, {Method: "prompts/get", Tool: "triage"}, {Method: "resources/read"}} {
		c.Number, c.Outcome = int64(i+1), calls.Denied
		a.shipOne(c, calls.Payload{})
	}
	found := map[string]int{}
	for _, tool := range p.usage("tracker").Tools {
		found[tool.Name] = len(p.Events("audit", "log", "--server", "tracker", "--outcome", "failed", "--tool", tool.Name))
	}
	if got := fmt.Sprint(found); got != "map[prompts/get triage:1 resources/read:1 triage:1]" {
		t.Errorf("got %s", got)
	}
}
