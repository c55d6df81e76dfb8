//go:build !linux

package resident

func unmap(_, _ uintptr) {}
