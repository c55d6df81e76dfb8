package http1

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// Many servers close a connection after five idle seconds. A request sent at that moment
	// could not be told from one that had run, so no connection is used that late.
	maxIdleTime = 4 * time.Second
	maxIdle     = 64
)

// Client sends requests to one origin. It never sends one again that the server may have had.
type Client struct {
	dialer

	mu     sync.Mutex
	idle   []*clientConn // the longest idle first
	closed bool
}

type clientConn struct {
	*wire
	quiet     func() bool // reports that the server has neither written nor closed
	idleSince time.Time
}

// NewClient returns a client for origin's scheme and host. With a nil dial it connects
// directly, or through the proxy that the environment names.
func NewClient(origin *url.URL, dial Dial) (*Client, error) {
	d, err := newDialer(origin, dial)
	return &Client{dialer: d}, err
}

// NotSentError is a failure after which the server cannot have the whole request.
type NotSentError struct{ Err error }

func (e NotSentError) Error() string { return e.Err.Error() }
func (e NotSentError) Unwrap() error { return e.Err }

// Response is a server's answer. It must be closed.
type Response struct {
	StatusCode int
	Header     Header

	body   body
	last   bool // on its connection
	client *Client
	conn   *clientConn
	detach func() bool
}

// Do sends a request. Target is its path and query, and header its lines, Host among them.
// Ending ctx drops the connection, also while the response is being read.
func (c *Client) Do(ctx context.Context, method, target string, header []byte, body ...[]byte) (*Response, error) {
	for {
		conn, reused, err := c.connect(ctx)
		if err != nil {
			return nil, NotSentError{err}
		}
		r := &Response{client: c, conn: conn, detach: context.AfterFunc(ctx, func() { _ = conn.Close() })}

		head := append(append(append(append(conn.out[:0], method...), ' '), c.targetPrefix...), target...)
		head = append(append(append(head, " HTTP/1.1\r\n"...), c.proxyHeader...), header...)
		if len(body) > 0 {
			head = append(strconv.AppendInt(append(head, "Content-Length: "...), int64(size(body)), 10), "\r\n"...)
		}
		sendErr := conn.send(append(head, "\r\n"...), body...)
		// A server may refuse a request and close before it has read it all.
		if err = r.read(); err == nil {
			r.last = r.last || sendErr != nil
			return r, nil
		}
		r.detach()
		_ = conn.Close()
		switch {
		case sendErr == nil:
			return nil, cmp.Or(context.Cause(ctx), err)
		case !reused || ctx.Err() != nil:
			return nil, NotSentError{cmp.Or(context.Cause(ctx), sendErr)}
		}
	}
}

func (r *Response) read() error {
	for r.StatusCode < http.StatusOK {
		h, err := r.conn.readHead()
		if errors.Is(err, io.EOF) {
			return errors.New("the connection closed before a reply")
		} else if err != nil {
			return err
		}
		if r.StatusCode, err = strconv.Atoi(h.words[1]); err != nil || !strings.HasPrefix(h.words[0], "HTTP/1.") {
			return errMalformed
		}
		r.Header, r.last = h.Header, h.isLast(h.words[0])
	}
	var err error
	if r.StatusCode != http.StatusNoContent && r.StatusCode != http.StatusNotModified {
		r.body, err = openBody(r.conn.in, r.Header, unknownLength)
	}
	return err
}

func (c *Client) connect(ctx context.Context) (conn *clientConn, reused bool, err error) {
	for ctx.Err() == nil {
		if conn = c.takeIdle(); conn == nil {
			conn, err = c.dial(ctx)
			return conn, false, err
		}
		if time.Since(conn.idleSince) < maxIdleTime && conn.quiet() {
			return conn, true, nil
		}
		_ = conn.Close()
	}
	return nil, false, context.Cause(ctx)
}

func (c *Client) takeIdle() (conn *clientConn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		conn = c.idle[last]
		c.idle = slices.Delete(c.idle, last, last+1)
	}
	return conn
}

func (c *Client) keep(conn *clientConn) bool {
	conn.idleSince = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.idle) == maxIdle {
		return false
	}
	c.idle = append(c.idle, conn)
	return true
}

// Close drops the idle connections, and the others as they become so.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.idle {
		_ = conn.Close()
	}
	c.idle, c.closed = nil, true
}

// Content returns a reader of the body with its content coding undone.
func (r *Response) Content() (io.Reader, error) {
	switch coding := r.Header.Get("Content-Encoding"); coding {
	case "", "identity":
		return &r.body, nil
	case "gzip":
		return gzip.NewReader(&r.body)
	default:
		return nil, fmt.Errorf("the reply is in the encoding %.20q, which was not asked for", coding)
	}
}

// ReadContent appends the whole content to out.
func (r *Response) ReadContent(out []byte, limit int) ([]byte, error) {
	content, err := r.Content()
	if err != nil {
		return out, err
	}
	return readAll(out, content, r.body.left, limit)
}

// Close frees the connection, for another request if the body was read to its end.
func (r *Response) Close() {
	if !r.detach() || r.body.left != 0 || r.last || r.conn.in.Buffered() > 0 || !r.client.keep(r.conn) {
		_ = r.conn.Close()
	}
}

// Release is Close for a stream that is about to end, after readRest has had what is left of it. If the end
// has not come yet, it returns a function that waits a moment for it, to be run on the side. Otherwise it returns nil.
func (r *Response) Release(readRest func()) (drain func()) {
	if r.body.left == 0 || !r.detach() {
		readRest()
		r.Close()
		return nil
	}
	r.detach = func() bool { return r.conn.SetReadDeadline(time.Time{}) == nil }
	return func() {
		_ = r.conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		readRest()
		_, _ = io.Copy(io.Discard, &r.body)
		r.Close()
	}
}
