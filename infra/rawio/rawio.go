// Package rawio reads and writes sockets and pipes without telling Go's scheduler.
//
// For an ordinary system call the runtime wakes its monitor thread, in case the call blocks. A
// non-blocking descriptor never does, and for a relay that wake-up costs as much as the call.
// Waiting, deadlines and closing are still the poller's.
package rawio

import (
	"errors"
	"io"
	"syscall"
)

func rawConn(file io.Reader) (raw syscall.RawConn) {
	if conn, ok := file.(syscall.Conn); ok {
		raw, _ = conn.SyscallConn() // it fails only for a nil file
	}
	return raw
}

// Wrap returns a quicker way to use a non-blocking descriptor, for one reader and one writer at a
// time. Anything that is no bare descriptor, such as a TLS connection, is returned as it is.
func Wrap(file io.ReadWriter) io.ReadWriter {
	raw := rawConn(file)
	if raw == nil {
		return file
	}
	return &descriptor{polled(read, raw.Read), polled(write, raw.Write)}
}

// Quiet returns a function that reports, without waiting, whether a socket is open and has
// nothing to read. If it has, a byte of that is lost.
func Quiet(socket io.Reader) func() bool {
	var (
		raw   = rawConn(socket)
		first [1]byte
		err   error
	)
	look := func(fd uintptr) { _, err = read(int(fd), first[:]) }
	return func() bool { return raw == nil || raw.Control(look) == nil && errors.Is(err, syscall.EAGAIN) }
}

type descriptor struct{ read, write func([]byte) (int, error) }

// polled makes a call wait until its descriptor is ready. Its state is made once, to spare each call an allocation.
func polled(call func(fd int, p []byte) (int, error), poll func(try func(fd uintptr) (done bool)) error) func([]byte) (int, error) {
	var (
		buffer []byte
		n      int
		err    error
	)
	try := func(fd uintptr) bool {
		n, err = call(int(fd), buffer)
		return !errors.Is(err, syscall.EAGAIN)
	}
	return func(p []byte) (int, error) {
		buffer = p
		waiting := poll(try)
		if buffer = nil; waiting != nil {
			return 0, waiting
		}
		return max(n, 0), err
	}
}

func (d *descriptor) Read(p []byte) (int, error) {
	n, err := d.read(p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (d *descriptor) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = d.write(p[written:])
		written += n
	}
	return written, err
}
