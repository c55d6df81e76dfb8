package runner_test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

func TestExecPassesOnItsCommandsStreamsAndStatus(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	for script, want := range map[string]crib.Result{
		"cat; echo err >&2":  {Stdout: "in", Stderr: "err\n"},
		"exit 42":            {Status: 42},
		"kill -9 $$":         {Status: 137},
		"env | grep -c CRIB": {Stdout: "3\n"},
	} {
		if got := r.With("TOOLCRIB_TOKEN="+r.Token()).Try("in", "exec", "--", "sh", "-c", script); got != want {
			t.Errorf("%s gave %+v, want %+v", script, got, want)
		}
	}
	if got := r.Try("", "exec", "--", "no-such-program"); got.Status != 125 || !strings.Contains(got.Stderr, "no-such-program") {
		t.Errorf("a missing program gave %+v", got)
	}
}

func TestWhenExecReturnsEveryCallCanBeQueried(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	r.addTracker()
	r.Pipe(strings.Repeat("tracker get_ticket\n", 1500), "exec", "--", "toolcrib", "demo", "agent")
	if got := len(r.events(r.latest(), "call.ended")); got != 1500 {
		t.Errorf("the timeline has %d calls", got)
	}
}

func TestExecPassesOnSignalsAndObeysCancel(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	start := func() *crib.Process {
		p := r.Start("exec", "--", "sh", "-c", `trap 'exit 9' TERM; echo holding; sleep 600 & wait`)
		crib.Eventually(t, "the command has started", func() bool { return strings.Contains(p.Output(), "holding") })
		return p
	}
	if status := start().End(syscall.SIGTERM); status != 9 {
		t.Errorf("after SIGTERM the status is %d", status)
	}
	p := start()
	r.Run("run", "cancel", r.latest())
	if status := p.End(); status != 9 || !strings.Contains(p.Output(), "cancelled") {
		t.Errorf("after a cancel the status is %d: %s", status, p.Output())
	}
	r.expect(r.latest(), run.Cancelled)
}

func TestExecSharesTheTerminal(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve()
	shell := exec.Command("bash", "--norc", "-i")
	shell.Dir, shell.Env = r.Dir, append(r.Env, "PS1=prompt$?:", "TERM=dumb")
	terminal, err := pty.Start(shell)
	crib.Must(t, err)
	screen, err := os.Create(r.path("screen"))
	crib.Must(t, err)
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(screen, terminal) // until the shell has gone
	}()
	defer func() {
		send(syscall.SIGHUP, shell.Process.Pid)
		_, _ = shell.Wait(), terminal.Close()
		<-copied
		_ = screen.Close()
	}()
	seen := 0
	enter := func(keys, answer string) {
		t.Helper()
		_, err := terminal.WriteString(keys)
		crib.Must(t, err)
		crib.Eventually(t, "the terminal shows "+answer, func() bool {
			shown, _ := os.ReadFile(screen.Name())
			before, _, found := strings.Cut(string(shown[seen:]), answer)
			if found {
				seen += len(before) + len(answer)
			}
			return found
		})
	}

	enter(`toolcrib exec -- sh -c 'echo re""ady; while read line; do echo "got $line $(stty size)"; done'`+"\n", "ready")
	crib.Must(t, pty.Setsize(terminal, &pty.Winsize{Rows: 33, Cols: 99}))
	enter("one\n", "got one 33 99")
	enter("\x1a", "prompt148:")
	enter("fg\n", "toolcrib exec")
	enter("two\n", "got two")
	enter("\x03", "prompt130:")
	r.expect(r.latest(), run.Cancelled)
}
