// Package proctree makes sure that what an attempt starts also ends.
//
// A process can leave its group and session, but not its ancestry: on Linux an
// orphan goes to the nearest ancestor that called [Adopt]. So the attempt's
// process ends its own descendants, and the runner ends those that a killed
// attempt left to it. If both were killed, the orphans are found by the [Mark]
// that they inherited.
package proctree

import (
	"os"
	"syscall"
	"time"
)

type process struct {
	pid, parent int
	zombie      bool
}

// EndDescendants sends TERM to everything below this process, then KILL to what
// is left after grace. It returns once nothing is left.
func EndDescendants(grace time.Duration) {
	self := os.Getpid()
	end(grace, func(p process) bool { return p.parent == self })
}

// EndOrphans kills the marked children of this process that it did not [Start],
// and everything below them.
func EndOrphans() {
	starting.Lock()
	defer starting.Unlock()
	self := os.Getpid()
	own := markOf(self)
	end(0, func(p process) bool { return p.parent == self && !started[p.pid] && markOf(p.pid) != own })
	reapOrphans(func(pid int) bool { return markOf(pid) != own })
}

// EndMarked kills every process that bears the mark of name, and everything below them.
func EndMarked(name string) {
	self, mark := os.Getpid(), markFor(name)
	end(0, func(p process) bool { return p.pid != self && markOf(p.pid) == mark })
}

// giveUp bounds the wait for a process that KILL cannot end, as on a dead network disk.
const giveUp = 10 * time.Second

// end looks again after every round of signals, since a process may fork meanwhile.
func end(grace time.Duration, isRoot func(process) bool) {
	start, asked := time.Now(), map[int]bool{}
	for pause := time.Millisecond; time.Since(start) < grace+giveUp; pause = min(2*pause, 50*time.Millisecond) {
		living := trees(processes(), isRoot)
		if len(living) == 0 {
			return
		}
		for _, pid := range living {
			switch {
			case time.Since(start) >= grace:
				_ = syscall.Kill(pid, syscall.SIGKILL)
			case !asked[pid]:
				asked[pid] = true
				_ = syscall.Kill(pid, syscall.SIGTERM)
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		}
		time.Sleep(pause)
	}
}

// trees lists the living processes among the roots and their descendants.
func trees(all []process, isRoot func(process) bool) []int {
	children := map[int][]process{}
	var queue []process
	for _, p := range all {
		if isRoot(p) {
			queue = append(queue, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	var living []int
	for i := 0; i < len(queue); i++ {
		queue = append(queue, children[queue[i].pid]...)
		if !queue[i].zombie {
			living = append(living, queue[i].pid)
		}
	}
	return living
}
