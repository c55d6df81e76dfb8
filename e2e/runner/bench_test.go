package runner_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

func reportSpread(b *testing.B, name string, times []time.Duration) {
	b.Helper()
	slices.Sort(times)
	for _, percent := range []int{50, 95} {
		b.ReportMetric(times[len(times)*percent/100].Seconds()*1000, fmt.Sprintf("%s-p%d-ms", name, percent))
	}
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

// withServers runs a benchmark with none, one and many, which are stdio and remote by turns.
func withServers(b *testing.B, measure func(*testing.B, *rig)) {
	b.Helper()
	for _, count := range []int{0, 1, 20} {
		b.Run(fmt.Sprint("servers=", count), func(b *testing.B) {
			r := newRig(b)
			r.serve("--writable", r.gate.Name())
			for i := range count {
				if name := fmt.Sprint("s", i); i%2 == 0 {
					r.addRemote(name)
				} else {
					r.Run("mcp", "add", name, "--", "toolcrib", "demo", "server")
				}
			}
			measure(b, r)
		})
	}
}

// BenchmarkExec reports what `exec -- true` takes beyond true itself.
func BenchmarkExec(b *testing.B) {
	withServers(b, func(b *testing.B, r *rig) {
		var added []time.Duration
		for b.Loop() {
			direct := timed(func() { crib.Must(b, exec.Command("true").Run()) })
			added = append(added, timed(func() { r.Run("exec", "--", "true") })-direct)
		}
		reportSpread(b, "added", added)
	})
}

// BenchmarkDispatchToAgentStart times from sending the command over HTTP to the agent's first act.
func BenchmarkDispatchToAgentStart(b *testing.B) {
	withServers(b, func(b *testing.B, r *rig) {
		api, said := r.Client(r.Token()), bufio.NewReader(r.gate)
		var times []time.Duration
		for b.Loop() {
			times = append(times, timed(func() {
				_, err := api.Send(b.Context(), "", &run.Dispatch{Agent: "sh", Prompt: "echo > " + r.gate.Name()})
				crib.Must(b, err)
				_, err = said.ReadString('\n')
				crib.Must(b, err)
			}))
			r.awaitDelivery()
		}
		reportSpread(b, "start", times)
	})
}

// BenchmarkTenSlowServers reports the whole of `exec -- true` with ten servers that each take 1 s to start.
func BenchmarkTenSlowServers(b *testing.B) {
	r := newRig(b)
	r.serve()
	for i := range 10 {
		r.Run("mcp", "add", fmt.Sprint("s", i), "--", "sh", "-c", "sleep 1; exec toolcrib demo server")
	}
	for b.Loop() {
		if got := r.Try("", "exec", "--", "true"); strings.Count(got.Stderr, "never listed") != 10 {
			b.Fatalf("not all came up: %+v", got)
		}
	}
}

// BenchmarkRevoke times from starting `mcp revoke` to the end of a call that was in flight.
func BenchmarkRevoke(b *testing.B) {
	r := newRig(b)
	r.serve()
	s := r.addRemote("remote")
	var times []time.Duration
	for b.Loop() {
		id := r.hold("")
		reply := r.hang(r.session(id, "remote"), s)
		times = append(times, timed(func() {
			r.Run("mcp", "revoke", "remote")
			mustSay(b, <-reply, "revoked")
		}))
		r.open()
		r.ended(id)
		r.Run("mcp", "resume", "remote")
	}
	reportSpread(b, "cut", times)
}

// BenchmarkIdle reports the processor time that serve takes with nothing to do, and an attempt whose agent only thinks.
func BenchmarkIdle(b *testing.B) {
	measure := func(b *testing.B, pid int) {
		b.Helper()
		time.Sleep(time.Second) // for what follows the start
		before := crib.ProcessorTime(pid)
		for b.Loop() {
			time.Sleep(10 * time.Second)
		}
		b.ReportMetric(100*float64(crib.ProcessorTime(pid)-before)/float64(b.Elapsed()), "%cpu")
	}
	b.Run("serve", func(b *testing.B) { measure(b, newRig(b).serve().Process.Pid) })
	b.Run("attempt", func(b *testing.B) {
		r := newRig(b)
		r.serve()
		r.addTracker()
		measure(b, proxiesOf(r.hold(""))[0])
	})
}
