package runner_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

var (
	rounds = flag.Int("rounds", 8, "rounds of the crash test")
	seed   = flag.Uint64("seed", 1, "seed of the crash test's choices")
)

const runsARound, callsARun = 3, 300

// Each round dispatches some runs and kills something, while they start or in the midst of their calls.
func TestRule14_Crashes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	flags := []string{"--no-runner", "--lease", "2s"}
	serve := r.serve(flags...)
	flags = append(flags, "--listen", strings.TrimPrefix(r.URL(), "http://"))
	r.addTracker()
	s, machine := r.addRemote("remote"), r.as("machine", "--as", "runner")
	runner := machine.Start("runner")
	random := rand.New(rand.NewPCG(*seed, 0))
	onLog, outcomes := map[string]bool{}, map[string]int{}

	for round := range *rounds {
		before := len(s.calls())
		var ids []string
		for i := range runsARound {
			notes := make([]string, callsARun)
			for n := range notes {
				notes[n] = fmt.Sprintf(`remote note {"id":"%d.%d.%d"}`, round, i, n)
			}
			ids = append(ids, r.dispatch("setsid sleep 600 &\n"+calling(notes...)))
		}
		if random.IntN(3) > 0 {
			enough := before + 1 + random.IntN(callsARun)
			going := func(id string) bool { return !r.show(id).State.Over() }
			crib.Eventually(t, "calls are under way", func() bool {
				// On a starved machine, all may lose their short leases first.
				return len(s.calls()) >= enough || len(machine.files("attempts")) == 0 && !slices.ContainsFunc(ids, going)
			})
		} else {
			time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond)
		}

		// The bits stand for the proxies, the runner and the control plane.
		var victims []int
		choice := 1 + round%7
		if choice&1 != 0 {
			for _, id := range ids {
				victims = append(victims, proxiesOf(id)...)
			}
		}
		if choice&2 != 0 {
			victims = append(victims, runner.Process.Pid)
		}
		if choice&4 != 0 {
			victims = append(victims, serve.Process.Pid)
		}
		killTogether(victims...)
		if choice&4 != 0 {
			serve.End()
			serve = r.Serve(flags...)
		}
		if choice&2 != 0 {
			runner.End()
			runner = machine.Start("runner")
		}

		for _, id := range ids {
			outcomes["runs "+string(r.ended(id).State)]++
		}
		machine.awaitNoRemains(ids...)
		machine.awaitDelivery()
		if r.compare(s.calls()[before:], ids, onLog, outcomes); t.Failed() {
			t.Fatalf("in round %d with -seed %d", round, *seed)
		}
	}
	runner.End(syscall.SIGTERM)
	if outcomes["calls ok"] == 0 {
		t.Error("no call got through, so nothing was shown")
	}
	t.Logf("%d rounds, %d calls received: %v", *rounds, len(s.calls()), outcomes)
}

// compare checks the calls that a server received against those on the runs' timelines, which it adds to onLog.
func (r *rig) compare(received, ids []string, onLog map[string]bool, outcomes map[string]int) {
	r.t.Helper()
	times := map[string]int{}
	for _, arguments := range received {
		if times[arguments]++; times[arguments] > 1 {
			r.t.Errorf("the server got %s twice", arguments)
		}
	}
	for _, id := range ids {
		for _, c := range r.calls(id) {
			if onLog[c.arguments] || c.starts > 1 || c.ends != 1 || c.Outcome == calls.OK && times[c.arguments] == 0 {
				r.t.Errorf("the server got %s %d times, and the log has %+v", c.arguments, times[c.arguments], c)
			}
			onLog[c.arguments] = true
			outcomes["calls "+string(c.Outcome)]++
		}
	}
	for arguments := range times {
		if !onLog[arguments] {
			r.t.Errorf("the server got %s, which is not on the log", arguments)
		}
	}
}
