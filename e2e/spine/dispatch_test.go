package spine

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

func targets(servers []registry.Server) (all []string) {
	for _, s := range servers {
		all = append(all, s.Target())
	}
	return all
}

func TestRule2_ARunGetsWhatExplainSays(t *testing.T) {
	p := newPlane(t)
	p.Run("agent", "set", "coder", "--role", "ops")
	p.Run("mcp", "add", "git", "--role", "ops", "--", "git-for-ops")
	p.Run("mcp", "add", "intranet", "--self-hosted-only", "--", "intranet-server")
	p.Run("mcp", "add", "mail", "--env", "PAT=${secret:pat}", "--", "mail-server")
	p.Run("mcp", "add", "payroll", "--role", "finance", "--", "payroll-server")
	selfHosted, managed := p.runner, p.Client(p.Run("token", "create", "fleet", "--as", "runner", "--pool", "managed"))

	for flag, want := range map[string][]string{
		"--kind=coding":  {"git-for-ops", "intranet-server", "mail-server"},
		"--pool=managed": {"git-for-ops", "mail-server"},
		"--untrusted":    {"git-for-ops", "intranet-server"},
		"--kind=huddle":  nil,
	} {
		if p.runner = selfHosted; flag == "--pool=managed" {
			p.runner = managed
		}
		p.dispatch(flag)
		explained := slices.DeleteFunc(crib.JSON[[]registry.Verdict](p.Crib, "explain", "--agent", "coder", flag), func(v registry.Verdict) bool { return !v.Attached })
		got := p.claim().Servers
		if !slices.Equal(targets(got), want) || !slices.EqualFunc(got, explained, func(s registry.Server, v registry.Verdict) bool { return s.Name == v.Server && s.Scope() == v.Scope }) {
			t.Errorf("with %s the run got %q and explain says %v, want %q", flag, targets(got), explained, want)
		}
	}
}

func TestRule3_TheListIsFixedAtDispatch(t *testing.T) {
	p := newPlane(t)
	p.dispatch("--retries", "1")
	p.Run("mcp", "set", "git", "--", "another-git-server")
	p.Run("mcp", "remove", "git")
	p.Run("mcp", "add", "wiki", "--", "wiki-server")

	for _, attempt := range []string{"first", "second"} {
		a := p.claim()
		grant, err := p.runner.Redeem(t.Context(), a.Attempt.ID)
		crib.Must(t, err)
		if !slices.Equal(targets(a.Servers), []string{"git-server"}) || grant.Servers[0].Command[0] != "git-server" {
			t.Errorf("the %s attempt got %q and %v", attempt, targets(a.Servers), grant.Servers[0].Command)
		}
		crib.Must(t, p.runner.End(t.Context(), a.Attempt.ID, run.End{State: run.Failed}))
	}
	p.dispatch()
	if got := targets(p.claim().Servers); !slices.Equal(got, []string{"wiki-server"}) {
		t.Errorf("the next run got %q", got)
	}
}

func TestRule4_ARunCarriesOnlyReferences(t *testing.T) {
	p := newPlane(t)
	p.Run("mcp", "add", "typed", "--url", "https://example.com/mcp?key="+marker, "--header", "X-Key: "+marker)
	p.Run("agent", "set", "coder", "--env", "MODEL_KEY="+marker)
	id := p.dispatch()
	a := p.claim()
	assignment, err := json.Marshal(a)
	crib.Must(t, err)
	for what, text := range map[string]string{
		"the assignment": string(assignment), "run show": p.Run("run", "show", id, "--json"), "the log": p.Run("audit", "log", "--json"),
	} {
		if strings.Contains(text, marker) || !strings.Contains(text, "${secret:pat}") {
			t.Errorf("%s should hold the reference and no value: %s", what, text)
		}
	}
	grant, err := p.runner.Redeem(t.Context(), a.Attempt.ID)
	crib.Must(t, err)
	if grant.Servers[0].Env[0].Value != marker || grant.Servers[1].Headers[0].Value != marker || grant.AgentEnv[0].Value != marker {
		t.Errorf("the redemption lacks a value: %+v", grant)
	}
}
