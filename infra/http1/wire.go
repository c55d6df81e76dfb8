package http1

import (
	"bufio"
	"io"
	"net"

	"github.com/toolcrib/toolcrib/infra/rawio"
)

// maxCopiedBytes is the largest message that is put together before it is written.
const maxCopiedBytes = 16 << 10

// wire is a connection with its buffers.
type wire struct {
	net.Conn
	raw    io.Writer
	in     *bufio.Reader
	out    []byte // room for a head that is being read or written
	fields Header // of the last head
}

func newWire(conn net.Conn) *wire {
	raw := rawio.Wrap(conn)
	return &wire{Conn: conn, raw: raw, in: bufio.NewReader(raw)}
}

// send writes head, which was built in w.out, and then the body's parts.
func (w *wire) send(head []byte, body ...[]byte) error {
	if len(head)+size(body) > maxCopiedBytes {
		parts := append(net.Buffers{head}, body...)
		_, err := parts.WriteTo(w.Conn)
		return err
	}
	for _, part := range body {
		head = append(head, part...)
	}
	w.out = head[:0]
	_, err := w.raw.Write(head)
	return err
}

func size(parts [][]byte) (total int) {
	for _, part := range parts {
		total += len(part)
	}
	return total
}
