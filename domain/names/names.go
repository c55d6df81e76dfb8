// Package names holds the one rule for what users call things.
package names

import (
	"strings"

	"github.com/toolcrib/toolcrib/domain/refuse"
)

// MaxLength is the longest a name may be.
const MaxLength = 32

// Valid reports whether name is of the form [a-z0-9][a-z0-9_-]* and short enough.
func Valid(name string) bool {
	return name != "" && len(name) <= MaxLength && name[0] != '_' && name[0] != '-' &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// Check refuses a name that is not valid. What says what it names, such as "server".
func Check(what, name string) error {
	if Valid(name) {
		return nil
	}
	return refuse.Invalid("%.40q is not a valid %s name: use at most %d of a-z, 0-9, _ and -, starting with a letter or digit",
		name, what, MaxLength)
}
