//go:build !linux

package rawio

import "syscall"

// Elsewhere system calls go through the C library, and there is no quicker way.
var read, write = syscall.Read, syscall.Write
