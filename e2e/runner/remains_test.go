package runner_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// stubborn is a piece of script that leaves processes which are hard to find and to end.
const stubborn = `
(env -i setsid sh -c 'trap "" TERM HUP; sleep 600' < /dev/null > /dev/null 2>&1 &)
sleep 600 &
mkdir locked && touch locked/file && chmod 0 locked
`

// processes lists those for which is holds, given the path of their folder in /proc.
func processes(is func(proc string) bool) (pids []int) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, proc := range all {
		if is(proc) {
			pid, _ := strconv.Atoi(filepath.Base(proc))
			pids = append(pids, pid)
		}
	}
	return pids
}

// workingIn lists the processes that work below a folder: for the attempts' folder, the agents and servers.
func workingIn(dir string) []int {
	return processes(func(proc string) bool {
		cwd, _ := os.Readlink(proc + "/cwd")
		return strings.HasPrefix(cwd, dir)
	})
}

// proxiesOf lists the processes of a run's attempts.
func proxiesOf(id string) []int {
	return processes(func(proc string) bool {
		args, _ := os.ReadFile(proc + "/cmdline")
		return strings.HasPrefix(string(args), "toolcrib\x00attempt\x00"+id+".")
	})
}

func send(signal syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// killTogether gives none of the processes a moment to notice the death of another.
func killTogether(pids ...int) {
	send(syscall.SIGSTOP, pids...)
	send(syscall.SIGKILL, pids...)
}

func (r *rig) files(dirs ...string) (paths []string) {
	for _, dir := range dirs {
		found, _ := filepath.Glob(r.Home.Path(dir, "*"))
		paths = append(paths, found...)
	}
	return paths
}

// awaitNoRemains waits until the runs have left no process, credential file or run home.
func (r *rig) awaitNoRemains(ids ...string) {
	r.t.Helper()
	crib.Eventually(r.t, "no attempt's files are left", func() bool { return len(r.files("attempts", "runs", "tmp")) == 0 })
	if left := workingIn(r.Home.Path("attempts")); len(left) > 0 {
		send(syscall.SIGKILL, left...)
		r.t.Errorf("the processes %v have outlived their attempt", left)
	}
	for _, id := range ids {
		crib.Eventually(r.t, "the attempt's process is gone", func() bool { return len(proxiesOf(id)) == 0 })
	}
}

func (r *rig) awaitDelivery() {
	r.t.Helper()
	crib.Eventually(r.t, "no spool is left", func() bool { return len(r.files("spool")) == 0 })
}
