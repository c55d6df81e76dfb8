package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/infra/wait"
)

// answerTimeout is how long a live node may take to accept a connection, or to say that it is alive.
const answerTimeout = 5 * time.Second

var errFrozen = errors.New("it has stopped answering")

// send goes on to the next node only where that cannot apply a request twice. Else only the
// caller can tell whether to send it again, and if it does, the next node gets it.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	addresses := c.addresses()
	failure := refuse.Unavailable("no control plane is running: start one with 'toolcrib serve'")
	first := c.preferred.Load()
	for turn := first; turn < first+int64(len(addresses)); turn++ {
		address := addresses[int(turn)%len(addresses)]
		var connected atomic.Bool
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
		reply, err := c.do(traced, method, address, path, body, len(addresses) > 1)
		untouched := method == http.MethodGet
		switch {
		case err == nil && reply.StatusCode < 300:
			return reply.Body, nil
		case err == nil && reply.StatusCode < 500:
			return nil, problem(reply)
		case err == nil:
			untouched = untouched || reply.StatusCode == http.StatusServiceUnavailable && reply.Header.Get("Retry-After") != ""
			failure = problem(reply)
		case errors.Is(ctx.Err(), context.Canceled):
			return nil, context.Cause(ctx)
		case ctx.Err() != nil: // the node may hang
			untouched, failure = false, context.Cause(ctx)
		default:
			op, isOp := errors.AsType[*net.OpError](err)
			untouched = untouched || !connected.Load() || isOp && op.Op == "dial" // a pooled connection may have died unused
			failure = refuse.Unavailable("no answer from the control plane at %s (%v): check that it is running", address, cmp.Or(errors.Unwrap(err), err))
		}
		if c.preferred.CompareAndSwap(turn, turn+1); !untouched {
			break
		}
	}
	return nil, failure
}

// do sends one request. If that has no deadline and another node could take it, it is given up when this one freezes.
func (c *Client) do(ctx context.Context, method, address, path string, body []byte, others bool) (*http.Response, error) {
	if _, bounded := ctx.Deadline(); others && !bounded {
		var giveUp context.CancelCauseFunc
		ctx, giveUp = context.WithCancelCause(ctx) // the reply's body outlives this call
		waiting, answered := context.WithCancel(ctx)
		defer answered()
		go c.watch(waiting, address, giveUp)
	}
	request, err := http.NewRequestWithContext(ctx, method, address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	return c.http.Do(request)
}

func (c *Client) watch(ctx context.Context, address string, giveUp func(error)) {
	for {
		if !wait.For(ctx, answerTimeout/2) {
			return
		}
		probe, cancel := context.WithTimeout(ctx, answerTimeout)
		reply, err := c.do(probe, http.MethodGet, address, "/healthz", nil, false)
		if err == nil {
			_ = reply.Body.Close() // any answer will do
		} else if errors.Is(err, context.DeadlineExceeded) {
			giveUp(errFrozen)
		}
		cancel()
	}
}
