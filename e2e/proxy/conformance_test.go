package proxy_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

const (
	legacy = "2025-11-25"
	modern = "2026-07-28"
)

// The suite runs against the Go SDK's reference server, once directly and once through toolcrib exec.
func TestConformance(t *testing.T) {
	t.Parallel()
	reference := filepath.Join(t.TempDir(), "reference")
	build := exec.Command("go", "build", "-o", reference, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	start := func(t *testing.T, revision string) (url string) {
		address := freeAddress(t)
		serve(t, address, peer(t, reference, "-http", address, "-stateless="+strconv.FormatBool(revision == modern)))
		return "http://" + address + "/mcp"
	}

	for revision, scenarios := range map[string]int{legacy: 30, modern: 37} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			direct, proxied := suiteDirectly(t, revision, start(t, revision)), suiteThroughExec(t, revision, start(t, revision))
			scored := scoredScenarios(t, revision)
			if failed := proxied.failed(scored); len(scored) != scenarios || len(failed) > 0 {
				t.Errorf("of %d scenarios, these fail: %v", len(scored), failed)
			}
			same := 0
			for scenario, checks := range direct {
				for _, c := range checks {
					if c.Status == "SUCCESS" && !proxied.passed(scenario, c.ID) {
						t.Errorf("%s: the check %s passes directly, but through the proxy: %v", scenario, c.ID, proxied[scenario])
					} else if c.Status == "SUCCESS" {
						same++
					}
				}
			}
			t.Logf("%d scenarios pass, with the %d checks that pass directly", len(scored)-len(proxied.failed(scored)), same)
		})
	}

	for _, pairing := range [][2]string{{legacy, modern}, {modern, legacy}} {
		agent, server := pairing[0], pairing[1]
		t.Run(agent+" to a server of "+server, func(t *testing.T) {
			t.Parallel()
			scored := scoredScenarios(t, agent)
			failed := suiteThroughExec(t, agent, start(t, server)).failed(scored)
			for scenario, why := range failed {
				if t.Logf("%s: %s", scenario, why); !slices.Contains(beyondTheReference[agent], scenario) {
					t.Errorf("%s should pass", scenario)
				}
			}
			t.Logf("%d of %d scenarios pass; not %v", len(scored)-len(failed), len(scored), slices.Sorted(maps.Keys(failed)))
		})
	}
}

// beyondTheReference lists the scenarios that ask for what the reference server does not do in
// the other generation. docs/proxy.md gives the reasons.
var beyondTheReference = map[string][]string{
	legacy: {"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums"},
	modern: {
		"server-stateless", "input-required-result-basic-elicitation", "input-required-result-basic-list-roots",
		"input-required-result-multiple-input-requests", "input-required-result-multi-round",
	},
}

type check struct{ ID, Status, ErrorMessage string }

// verdicts holds the checks of each scenario.
type verdicts map[string][]check

func (v verdicts) passed(scenario, id string) bool {
	return slices.ContainsFunc(v[scenario], func(c check) bool { return c.ID == id && c.Status == "SUCCESS" })
}

// failed says why, for each of the scenarios that did not pass.
func (v verdicts) failed(scenarios []string) map[string]string {
	failed := map[string]string{}
	for _, scenario := range scenarios {
		if len(v[scenario]) == 0 {
			failed[scenario] = "it did not run"
		}
		for _, c := range v[scenario] {
			if c.Status == "FAILURE" {
				failed[scenario] += c.ID + ": " + c.ErrorMessage + "\n"
			}
		}
	}
	return failed
}

func suitePath(t *testing.T, parts ...string) string {
	t.Helper()
	return filepath.Join(peers.Conformance.Dir(t), "node_modules/@modelcontextprotocol/conformance", filepath.Join(parts...))
}

func scoredScenarios(t *testing.T, revision string) []string {
	t.Helper()
	requirements, err := os.ReadFile(suitePath(t, "requirements", revision+".yaml"))
	crib.Must(t, err)
	list := regexp.MustCompile(`(?m)^server:\n((?:  - .*\n)+)`).FindSubmatch(requirements)[1]
	return strings.Fields(strings.ReplaceAll(string(list), "  - ", ""))
}

func suiteArgs(t *testing.T, revision, results string) []string {
	t.Helper()
	return []string{suitePath(t, "dist/index.js"), "server", "--requirements", revision, "-o", results}
}

func suiteDirectly(t *testing.T, revision, url string) verdicts {
	t.Helper()
	results := t.TempDir()
	out, _ := peer(t, peers.Node24.Bin(t, "node"), append(suiteArgs(t, revision, results), "--url", url)...).CombinedOutput()
	return readVerdicts(t, results, string(out))
}

func suiteThroughExec(t *testing.T, revision, url string) verdicts {
	t.Helper()
	attach, err := filepath.Abs("testdata/attach.mjs")
	crib.Must(t, err)
	c := crib.New(t)
	c.Run("mcp", "add", "reference", "--url", url)
	r := c.Try("", append([]string{"exec", "--", peers.Node24.Bin(t, "node"), "--import", attach}, suiteArgs(t, revision, c.Dir)...)...)
	return readVerdicts(t, c.Dir, r.Stdout+r.Stderr)
}

func readVerdicts(t *testing.T, results, output string) verdicts {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(results, "*", "checks.json"))
	if len(files) == 0 {
		t.Fatalf("the suite gave no results (%v):\n%s", err, output)
	}
	folder, all := regexp.MustCompile(`^server-(.*)-\d{4}-\d\d-\d\dT`), verdicts{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		crib.Must(t, err)
		var checks []check
		crib.Must(t, json.Unmarshal(text, &checks))
		all[folder.FindStringSubmatch(filepath.Base(filepath.Dir(file)))[1]] = checks
	}
	return all
}
