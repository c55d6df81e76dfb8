// Package spine drives the control plane and the command line as their users do.
package spine

import (
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// TestScripts runs each file in testdata with a home of its own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, crib.New(env.T().(testing.TB)).Env...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"toolcrib": toolcrib,
			"refused":  failsWith(1),
			"misused":  failsWith(2),
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
		},
	})
}

func toolcrib(ts *testscript.TestScript, mustFail bool, args []string) {
	if err := ts.Exec("toolcrib", args...); mustFail != (err != nil) {
		ts.Fatalf("unexpected outcome: %v", err)
	}
}

// failsWith makes the command "PATTERN ARG...": toolcrib must exit with the status, and say only one line, which matches.
func failsWith(status int) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		exit, failed := errors.AsType[*exec.ExitError](ts.Exec("toolcrib", args[1:]...))
		said := ts.ReadFile("stderr")
		if !failed || exit.ExitCode() != status || ts.ReadFile("stdout") != "" || strings.Count(said, "\n") != 1 || !regexp.MustCompile(args[0]).MatchString(said) {
			ts.Fatalf("want the status %d and one line that matches %q; the outcome was: %v", status, args[0], exit)
		}
	}
}
