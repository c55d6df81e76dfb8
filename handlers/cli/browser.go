package cli

import (
	"os"
	"os/exec"
	"runtime"
)

// browse opens a page in the program that BROWSER names, or else in the desktop's browser if a
// person sits at this machine. It may do nothing, so print the address too.
func (a *app) browse(address string) {
	program := os.Getenv("BROWSER")
	switch {
	case program != "":
	case !isTerminal(a.stderr) || os.Getenv("SSH_CONNECTION") != "":
		return
	case runtime.GOOS == "darwin":
		program = "open"
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		program = "xdg-open"
	}
	if cmd := exec.Command(program, address); cmd.Start() == nil {
		_ = cmd.Process.Release() // a browser outlives us
	}
}
