//go:build !linux

package peers

import "errors"

var errNotLinux = errors.New("only Linux has them")

func rerunInNamespace() error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }
