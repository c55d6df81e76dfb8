//go:build !linux

package broker

import "syscall"

func endsWithParent() *syscall.SysProcAttr { return nil }
