package crib

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// ProcessorTime returns how long a process has run so far. Only Linux tells.
func ProcessorTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)) // the pattern is sound
	for _, thread := range threads {
		var spent time.Duration
		stat, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(stat), &spent) // a thread may have ended
		total += spent
	}
	return total
}

// PeakMegabytes returns the most memory that the process has had resident. Only Linux tells.
func (p *Process) PeakMegabytes() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes) // elsewhere it stays 0
	return kibibytes * 1024 / 1e6
}
