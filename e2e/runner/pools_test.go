package runner_test

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

// tenant returns the rig of a new tenant's admin, who has the agent "sh" and the secret "key".
func (r *rig) tenant(name string) *rig {
	r.t.Helper()
	r.Run("tenant", "add", name)
	admin := r.as(name, "--as", "admin", "--tenant", name)
	admin.Run("agent", "add", "sh", "--", "sh")
	admin.Pipe(marker, "secret", "set", "key")
	return admin
}

func TestAManagedRunnerServesTenantsInTurn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--no-runner")
	tenants := map[string]*rig{"a": r.tenant("a"), "b": r.tenant("b"), "default": r}
	var ids []string
	queued := []string{"a", "a", "a", "a", "b", "b", "default"}
	for _, name := range queued {
		ids = append(ids, tenants[name].dispatch("true", "--pool", "managed"))
	}
	own := r.dispatch("true")

	r.as("shared", "--as", "runner", "--pool", "managed").Start("runner", "--slots", "1")
	type turn struct {
		tenant string
		run.Attempt
	}
	var turns []turn
	for i, name := range queued {
		turns = append(turns, turn{name, tenants[name].expect(ids[i], run.Succeeded).Attempts[0]})
	}
	slices.SortFunc(turns, func(a, b turn) int { return a.Claimed.Compare(b.Claimed) })
	var order []string
	for i, turn := range turns {
		if order = append(order, turn.tenant); i > 0 && turn.Claimed.Before(turns[i-1].Ended) {
			t.Errorf("two attempts shared the one slot")
		}
	}
	if got := strings.Join(order, " "); got != "a b default a b a a" {
		t.Errorf("the turns went %s", got)
	}
	if state := r.show(own).State; state != run.Queued {
		t.Errorf("a run for the self-hosted pool is %s", state)
	}
}

func TestOneTenantsProbesHoldUpNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--no-runner")
	a, b := r.tenant("a"), r.tenant("b")
	a.addTracker()
	b.addTracker()
	for tenant, probes := range map[string]int{"a": 3, "b": 1} {
		api := r.Client(r.Run("token", "create", "ci", "--as", "dispatcher", "--tenant", tenant))
		for range probes {
			_, err := api.Send(t.Context(), "", run.TestServer{Selector: registry.Selector{Name: "tracker"}, Pool: access.Managed})
			crib.Must(t, err)
		}
	}
	b.dispatch("true", "--pool", "managed")

	runner := r.Client(r.Run("token", "create", "shared", "--as", "runner", "--pool", "managed"))
	var order []string
	for _, full := range []bool{false, true, true, true, false} {
		got, err := runner.Claim(t.Context(), run.Claim{Full: full})
		crib.Must(t, err)
		order = append(order, got.Tenant+":"+string(got.Run.Kind))
	}
	if got := strings.Join(order, " "); got != "b:coding a:probe b:probe a:probe a:probe" {
		t.Errorf("the turns went %s", got)
	}
}

func TestASelfHostedRunnerServesOnlyItsTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--no-runner")
	a, b := r.tenant("a"), r.tenant("b")
	others := map[*rig]string{r: r.dispatch("true"), b: b.dispatch("true"), a: a.dispatch("true", "--pool", "managed")}
	runner := a.as("own", "--as", "runner").Start("runner")
	a.expect(a.dispatch("true"), run.Succeeded)
	for tenant, id := range others {
		if state := tenant.show(id).State; state != run.Queued {
			t.Errorf("a run that is not its own is %s", state)
		}
	}

	a.Run("token", "revoke", "own")
	id := a.dispatch("true")
	if status := runner.End(); status != 1 || a.show(id).State != run.Queued {
		t.Errorf("once its token was revoked, it exited with %d and the next run is %s", status, a.show(id).State)
	}
}

func TestAManagedRunnerGivesTenantsOnlyWhatItsOperatorListed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--no-runner")
	guest := r.tenant("guest")
	r.as("shared", "--as", "runner", "--pool", "managed").With("ANTHROPIC_API_KEY=the operator's", "PRIVATE=the operator's", "OFFERED=for all").
		Start("runner", "--allow-command", "toolcrib demo server", "--allow-pass-env", "OFFERED")
	guest.addTracker()
	local := guest.addRemote("loopback")
	guest.Run("mcp", "add", "unlisted", "--", "sh", "-c", "exec toolcrib demo server")
	guest.Run("mcp", "add", "preloaded", "--env", "LD_PRELOAD=/lib/mine.so", "--", "toolcrib", "demo", "server")
	guest.Run("mcp", "add", "writing", "--writable", r.Dir, "--", "toolcrib", "demo", "server")
	guest.Run("agent", "add", "offered", "--pass-env", "OFFERED", "--", "sh")
	guest.Run("agent", "add", "nosy", "--pass-env", "PRIVATE", "--", "sh")

	id := guest.dispatch("env; mktemp -p /tmp; mktemp -p "+r.Dir+"\n"+calling("tracker get_ticket", "loopback note"), "--pool", "managed", "--agent", "offered")
	reasons := map[string]string{"tracker": "", "loopback": "--allow-address", "unlisted": "--allow-command", "preloaded": "LD_PRELOAD", "writing": "--allow-writable"}
	for _, s := range guest.expect(id, run.Succeeded).Servers {
		if mustSay(t, s.Reason, reasons[s.Name]); (s.Tools > 0) != (s.Name == "tracker") {
			t.Errorf("%s has %d tools", s.Name, s.Tools)
		}
	}
	said := guest.Run("run", "logs", id)
	mustSay(t, said, "nightly build", "OFFERED=for all")
	if strings.Contains(said, "operator's") || strings.Contains(said, "HOME="+r.User) || strings.Count(said, "mktemp: failed") != 2 || len(local.calls()) > 0 {
		t.Errorf("the tenant got more:\n%s", said)
	}
	guest.expect(guest.dispatch("true", "--pool", "managed", "--agent", "nosy"), run.Failed, "--allow-pass-env")
	r.commitFile("file", "text")
	guest.expect(guest.dispatch("true", "--pool", "managed", "--repo", r.Dir), run.Failed, "--allow-repo")

	r.Run("mcp", "add", "loopback", "--url", local.url)
	r.Run("mcp", "test", "loopback", "--pool", "managed") // the operator's own tenant may
}

func TestAFullRunnerStillTestsServers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve("--slots", "2")
	r.addTracker()
	ids := []string{r.hold(""), r.hold(""), r.dispatch(r.wait())}
	mustSay(t, r.Run("mcp", "test", "tracker"), "get_ticket")
	if state := r.show(ids[2]).State; state != run.Queued {
		t.Errorf("a third run on two slots is %s", state)
	}
	for range ids {
		r.open()
	}
	for _, id := range ids {
		r.expect(id, run.Succeeded)
	}
}

func TestARunnerDrainsOnSIGTERM(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		drain string
		then  func(*rig, *crib.Process)
		want  run.State
	}{
		"until its attempts finish":  {"1h", func(r *rig, _ *crib.Process) { r.open() }, run.Succeeded},
		"until a second signal":      {"1h", func(_ *rig, p *crib.Process) { p.End(syscall.SIGTERM) }, run.Failed},
		"for no longer than --drain": {"100ms", func(*rig, *crib.Process) {}, run.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.serve("--no-runner")
			machine := r.as("machine", "--as", "runner")
			crib.Must(t, os.Mkdir(machine.Home.Path(), 0o700))
			crib.Must(t, os.WriteFile(machine.Home.Config(), []byte("\ufeffdrain = '"+c.drain+"'\r\n"), 0o600))
			runner := machine.Start("runner")
			id := r.hold("")
			send(syscall.SIGTERM, runner.Process.Pid)
			crib.Eventually(t, "it is draining", func() bool { return strings.Contains(runner.Output(), "draining") })
			later := r.dispatch("true")

			c.then(r, runner)
			r.expect(id, c.want)
			if status := runner.End(); status > 0 || r.show(later).State != run.Queued {
				t.Errorf("it exited with %d, and a later run is %s", status, r.show(later).State)
			}
			machine.awaitNoRemains(id)
		})
	}
}
