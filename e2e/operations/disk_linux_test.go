package operations

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/handlers/client"
)

// serveOnSmallDisk serves with the data on a file system of 16 MB, which only that process sees.
// It starts once more after a crash. It returns the data folder as the test can reach it.
func (p *plane) serveOnSmallDisk() string {
	data := value(p.Home.Dir("data"))(p.t)
	shell := exec.Command("sh", "-c", `mount -t tmpfs -o size=16m small "$1" && { toolcrib serve --no-runner || exec toolcrib serve --no-runner; }`, "sh", data)
	shell.Env, shell.SysProcAttr = p.Env, &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS, Setpgid: true,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := shell.Start(); err != nil && os.Getenv("CI") != "true" {
		p.t.Skipf("this needs user namespaces: %v", err)
	} else {
		crib.Must(p.t, err)
	}
	p.t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // it may have ended
		_ = shell.Wait()
	})
	p.awaitServing(0)
	return fmt.Sprintf("/proc/%d/root%s", shell.Process.Pid, data)
}

func (p *plane) awaitServing(notPID int) {
	crib.Eventually(p.t, "the control plane serves", func() bool {
		address, serving := p.Home.Serving()
		return serving && address.PID != notPID
	})
}

func TestAFullDiskIsToldAndLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	p := newPlane(t)
	ballast := filepath.Join(p.serveOnSmallDisk(), "ballast")
	p.Pipe(secret, "secret", "set", "key")
	p.Run("mcp", "add", "tracker", "--env", "TRACKER_KEY=${secret:key}", "--env", "OTHER_TOKEN="+literal, "--", "true")
	p.Run("agent", "add", "scripted", "--", "true")
	p.dispatch()
	runner, admin := p.runner("builder"), p.Client(p.Token())
	attempt, _ := p.claim(runner)
	batch := &calls.Batch{To: 1, Calls: []calls.Call{{Number: 1, Server: "tracker", Tool: "get", At: p.Events("audit", "log")[0].Time, Outcome: calls.OK}}}

	// With more room left each time, it is now the locker, now the log and now the read models that meet the end.
	acknowledged := []string{run.Of(attempt)}
	for room := int64(0); room <= 160<<10; room += 16 << 10 {
		if os.WriteFile(ballast, make([]byte, 16<<20), 0o600) == nil {
			t.Fatal("the disk is not full")
		}
		crib.Must(t, os.Truncate(ballast, value(os.Stat(ballast))(t).Size()-room))
		for {
			outcome, err := post(t, admin, run.Dispatch{Agent: "scripted", Pool: "managed", Prompt: "wait here"})
			if err != nil {
				if !strings.Contains(err.Error(), "disk is full") {
					t.Errorf("with %d bytes left, the refusal is: %v", room, err)
				}
				break
			}
			acknowledged = append(acknowledged, outcome.Run)
		}
		if room == 0 {
			p.Run("run", "list")
			if _, err := runner.ShipCalls(t.Context(), attempt, batch); err == nil {
				t.Error("a call was taken with no room for it")
			}
		}
		crib.Must(t, os.Remove(ballast))
		crib.Eventually(t, "it has recovered", func() bool { return p.Try("", "mcp", "list").Status == 0 })
	}
	value(runner.ShipCalls(t.Context(), attempt, batch))(t)

	crashed := p.Home.LastAddress().PID
	crib.Must(t, syscall.Kill(crashed, syscall.SIGKILL))
	p.awaitServing(crashed)
	listed := p.ask("run list --limit 0")
	for _, id := range acknowledged {
		if !strings.Contains(listed, id) {
			t.Errorf("the acknowledged run %s is lost", id)
		}
	}
	if len(acknowledged) < 2 || len(p.Events("audit", "log", "--type", "call.ended")) != 1 {
		t.Errorf("%d runs were acknowledged, or the call is not on the log once", len(acknowledged))
	}
	p.Run("audit", "verify")
	p.wantCredentials()
}

// post sends a command once, where Send would try again.
func post(t *testing.T, c *client.Client, command event.Command) (event.Outcome, error) {
	envelope := event.Envelope{Type: command.CommandType(), Data: value(json.Marshal(command))(t)}
	return client.Post[event.Outcome](t.Context(), c, "/v1/commands", envelope)
}
