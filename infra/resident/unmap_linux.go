package resident

import "golang.org/x/sys/unix"

func unmap(from, to uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, from, to-from, unix.MADV_DONTNEED) // if it fails, the pages stay
}
