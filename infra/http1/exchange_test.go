package http1

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestASlowClientHoldsUpItsEventsAndLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 2000
		server, client := net.Pipe()
		event := bytes.Repeat([]byte("1"), 1<<10)
		x := &Exchange{conn: &serverConn{wire: newWire(server)}, chunked: true}
		x.changed.L = &x.mu
		x.AllowStream()
		var sent atomic.Int64
		go func() {
			defer server.Close()
			for range flood {
				x.Event(event)
				sent.Add(1)
			}
			x.Reply(http.StatusOK)
		}()
		synctest.Wait()
		if n := sent.Load(); n == flood {
			t.Errorf("all %d events were taken before the client read one", n)
		}
		if stream, _ := io.ReadAll(client); bytes.Count(stream, event) != flood {
			t.Errorf("%d of %d events came", bytes.Count(stream, event), flood)
		}
	})
}
