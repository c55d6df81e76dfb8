// Package resident lets a process give up the parts of the binary that it has no use for.
//
// Every library's initialisers run in every process, and the kernel maps much around each page
// that they touch. So an attempt would hold the code of the databases and brokers for all its life.
package resident

import (
	"fmt"
	"os"
	"strings"
)

// Shed unmaps the program's code and constants. What is used again comes back from the page cache.
// Only Linux tells where they lie, so elsewhere it does nothing.
func Shed() {
	self, _ := os.Readlink("/proc/self/exe")
	mappings, _ := os.ReadFile("/proc/self/smaps")
	var (
		from, to uintptr
		mode     string
		ours     bool
	)
	for line := range strings.Lines(string(mappings)) {
		switch name, rest, _ := strings.Cut(line, " "); {
		case !strings.HasSuffix(name, ":"):
			_, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &mode)
			ours = err == nil && mode[1] == '-' && strings.HasSuffix(line, " "+self+"\n")
		// A page that the loader or a debugger has changed is anonymous, and could not come back.
		case ours && name == "Anonymous:" && strings.TrimSpace(rest) == "0 kB":
			unmap(from, to)
		}
	}
}
