package runtimes_test

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// A terminal is a real pty with a command on it.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	pty    *os.File
	exited chan struct{}

	mu     sync.Mutex
	output []byte
}

// answers holds what a terminal says to the questions that full-screen programs wait on.
var answers = map[string]string{"\x1b[6n": "\x1b[1;1R", "\x1b[c": "\x1b[?62;22c"}

func onTerminal(t *testing.T, cmd *exec.Cmd) *terminal {
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "LANG=C.UTF-8")
	file, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	crib.Must(t, err)
	term := &terminal{t: t, cmd: cmd, pty: file, exited: make(chan struct{})}
	go func() {
		defer close(term.exited)
		for buffer := make([]byte, 64<<10); ; {
			n, err := file.Read(buffer)
			if err != nil {
				_ = cmd.Wait() // its state has the status
				return
			}
			term.mu.Lock()
			term.output = append(term.output, buffer[:n]...)
			term.mu.Unlock()
			for question, answer := range answers {
				_, _ = file.WriteString(strings.Repeat(answer, bytes.Count(buffer[:n], []byte(question)))) // it may have gone
			}
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGHUP) // it may have ended
		<-term.exited
		_ = file.Close()
		if shown := term.shown(); t.Failed() {
			t.Logf("the terminal showed:\n%s", shown[max(0, len(shown)-4000):])
		}
	})
	return term
}

var escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])`)

// shown is the text written so far, less the escapes that place and colour it.
func (term *terminal) shown() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(escapes.ReplaceAll(term.output, nil))
}

// squeeze drops white space, since programs move the cursor in its place.
func squeeze(text string) string { return strings.Join(strings.Fields(text), "") }

func (term *terminal) over() bool {
	select {
	case <-term.exited:
		return true
	default:
		return false
	}
}

func (term *terminal) await(text string) {
	term.t.Helper()
	crib.Eventually(term.t, "the terminal shows "+text, func() bool {
		over := term.over()
		found := strings.Contains(squeeze(term.shown()), squeeze(text))
		if over && !found {
			term.t.Fatalf("the command ended before it showed %q", text)
		}
		return found
	})
}

func (term *terminal) press(keys string) {
	term.t.Helper()
	_, err := term.pty.WriteString(keys)
	crib.Must(term.t, err)
}

func (term *terminal) resize(rows, columns uint16) {
	crib.Must(term.t, pty.Setsize(term.pty, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (term *terminal) status() int {
	term.t.Helper()
	crib.Eventually(term.t, "the command ends", term.over)
	return term.cmd.ProcessState.ExitCode()
}
