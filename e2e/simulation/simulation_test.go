// Package simulation drives a real node with random commands, duplicated and lost messages, crashes
// and clock jumps, and after each step compares it with a plain model of the product's rules.
//
// It runs in a synctest bubble, so the node's own timers (leases, sweeps) fire on simulated time,
// and a seed always gives the same steps.
package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

var (
	steps = flag.Int("steps", 4000, "how many steps to simulate in all")
	seed  = flag.Uint64("seed", 1, "the seed of the first episode; 0 picks one")
)

// episodeSteps is the length of an episode. Each has a node and a seed of its own, so that a failure is quick to repeat.
const episodeSteps = 1000

func TestSimulation(t *testing.T) {
	first := *seed
	if first == 0 {
		first = rand.Uint64N(1 << 40)
	}
	seen := map[string]int{}
	for done := 0; done < *steps && !t.Failed(); done += episodeSteps {
		synctest.Test(t, func(t *testing.T) { episode(t, first+uint64(done/episodeSteps), seen) })
	}
	t.Logf("from the seed %d: %v", first, seen)
	for _, situation := range situations {
		if seen[situation] == 0 && *steps >= 4*episodeSteps {
			t.Errorf("no step came to: %s", situation)
		}
	}
}

// situations must each come about, or the rules about them went unchecked.
var situations = []string{
	"duplicate", "lost reply", "role wins", "redeemed", "redeemed again", "redeemed by another", "secret deleted",
	"withheld", "lease lost", "fenced", "retried", "stale batch", "late batch", "unknown call", "expired prompt",
}

type action struct {
	weight int
	name   string
	do     func(*world)
}

var actions = []action{
	{40, "set a secret", (*world).setSecret},
	{10, "remove a secret", (*world).removeSecret},
	{10, "change the connection", (*world).changeConnection},
	{50, "register", (*world).register},
	{70, "alter a server", (*world).alterServer},
	{90, "dispatch", (*world).dispatch},
	{10, "exec", (*world).exec},
	{15, "cancel", (*world).cancel},
	{20, "retry", (*world).retry},
	{50, "send again", (*world).sendAgain},
	{130, "claim", (*world).claim},
	{120, "redeem", (*world).redeem},
	{70, "start the agent", (*world).startAgent},
	{40, "heartbeat", (*world).heartbeat},
	{120, "ship calls", (*world).shipCalls},
	{70, "end", (*world).end},
	{25, "let time pass", (*world).letTimePass},
	{10, "jump the clock", (*world).jumpClock},
	{3, "crash", (*world).crash},
	{1, "replay", (*world).replay},
	{1, "move by backup", (*world).moveByBackup},
}

func episode(t *testing.T, seed uint64, seen map[string]int) {
	w := newWorld(t, seed, seen)
	defer func() {
		if t.Failed() {
			t.Logf("the last steps:\n%s", strings.Join(w.trace[max(0, len(w.trace)-40):], "\n"))
			t.Logf("repeat this with: go test ./e2e/simulation -steps %d -seed %d", episodeSteps, seed)
		}
		w.stop()
	}()
	var deck []action
	for _, a := range actions {
		deck = append(deck, slices.Repeat([]action{a}, a.weight)...)
	}
	w.setUp()
	for step := range episodeSteps {
		a := pick(w, deck...)
		w.tenant = pick(w, w.tenants...)
		w.trace = append(w.trace, fmt.Sprintf("%d %s, in %s", step, a.name, w.tenant.name))
		a.do(w)
		w.checkStep()
	}
	w.checkEverything()
}

func pick[T any](w *world, among ...T) T { return among[w.random.IntN(len(among))] }

// pickRecent favours the end of a list. It returns the zero value for an empty one.
func pickRecent[T any](w *world, among []T) (picked T) {
	if len(among) == 0 {
		return picked
	}
	if w.oneIn(8) {
		return pick(w, among...)
	}
	return pick(w, among[max(0, len(among)-4):]...)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
