package registry

import (
	"slices"
	"strings"

	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Runtime is the agent CLI that does a run's work. Empty means a plain command.
type Runtime string

// Runtimes lists the named runtimes.
var Runtimes = []Runtime{"claude"}

// Check refuses a runtime that we have no adapter for.
func (r Runtime) Check() error {
	if r != "" && !slices.Contains(Runtimes, r) {
		return refuse.Invalid("there is no runtime %.40q: use one of %v, or give a command after --", r, Runtimes)
	}
	return nil
}

// CanTalk reports whether the runtime can do a turn with its shell and editing tools off.
func (r Runtime) CanTalk() bool { return r == "" || r == "claude" }

// Reserved reports whether a variable decides where a runtime, or toolcrib, reads its config.
func Reserved(variable string) bool {
	return strings.HasPrefix(variable, "TOOLCRIB_") || variable == "CLAUDE_CONFIG_DIR"
}
