package http1_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/infra/http1"
)

// converse sends raw text to a server that describes each request, and returns the replies as net/http reads them.
func converse(t *testing.T, raw string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer http1.Serve(listener, func(x *http1.Exchange) {
		body, err := x.ReadBody(10)
		if err != nil {
			x.Reply(http.StatusRequestEntityTooLarge)
			return
		}
		x.Reply(http.StatusOK, fmt.Appendf(nil, "%s [%s] [%s]", x.Path, x.Header.Get("X-A"), body))
	}, func(time.Time) {}).Close()
	conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, raw)
	_ = conn.CloseWrite()
	var replies []string
	for in := bufio.NewReader(conn); ; {
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return strings.Join(replies, "; ")
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		replies = append(replies, strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body))))
	}
}

const (
	post = "POST /a HTTP/1.1\r\nHost: h\r\n"
	next = "GET /next HTTP/1.1\r\nHost: h\r\n\r\n"
)

var requests = map[string]string{
	post + "content-length:2\r\nx-a: 1\r\nX-A:\t2 \r\n\r\nhi" + next:                              "200 /a [1, 2] [hi]; 200 /next [] []",
	post + "Transfer-Encoding: chunked\r\n\r\n1;x=y\r\nh\r\n1\r\ni\r\n0\r\nX-T: 1\r\n\r\n" + next: "200 /a [] [hi]; 200 /next [] []",
	post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\nhi":                                  "100; 200 /a [] [hi]",
	post + "X-A: 1\r\n 2\r\nConnection: Close\r\n\r\n" + next:                                     "200 /a [1 2] []",
	"\r\nGET http://h/a?b HTTP/1.1\nHost: h\n\n":                                                  "200 /a [] []",
	"GET /a HTTP/1.0\r\n\r\n" + next:                                                              "200 /a [] []",
	post + "Content-Length: 11\r\n\r\n01234567890" + next:                                         "413",
	post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi":                                     "400",
	post + "Content-Length: -1\r\n\r\n":                                                           "400",
	post + "Transfer-Encoding: gzip\r\n\r\n":                                                      "400",
	post + "X-A: 1\rX-B: 2\r\n\r\n":                                                               "400",
	post + "X-A : 1\r\n\r\n":                                                                      "400",
	post + "X-A: " + strings.Repeat("a", 70<<10) + "\r\n\r\n":                                     "400",
	"hello\r\n\r\n": "400",
}

func TestRequestsAreFramedAsHTTPSays(t *testing.T) {
	for raw, want := range requests {
		if got := converse(t, raw); got != want {
			t.Errorf("%.100q: got %q, want %q", raw, got, want)
		}
	}
}

func TestCloseEndsAStreamWhoseClientHasWrittenMore(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	told := make(chan bool, 1)
	server := http1.Serve(listener, func(x *http1.Exchange) {
		ctx, hungUp := context.WithTimeout(t.Context(), 20*time.Second)
		defer hungUp()
		x.AllowStream()
		x.OnHangup(hungUp)
		<-ctx.Done()
		told <- errors.Is(ctx.Err(), context.Canceled)
	}, func(time.Time) {})
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, next+"\r\n")
	_, _ = conn.Read(make([]byte, 1)) // by the first keep-alive, the server has looked at the connection
	if server.Close(); !<-told {
		t.Fatal("the handler was never told")
	}
}

// A request that both this server and net/http accept is the same request to both.
func FuzzRequest(f *testing.F) {
	for raw := range requests {
		f.Add(raw[:min(len(raw), 200)])
	}
	f.Fuzz(func(t *testing.T, raw string) {
		got := strings.TrimPrefix(converse(t, raw), "100; ")
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(raw)))
		if err != nil || !strings.HasPrefix(got, "200") || request.Proto != "HTTP/1.1" {
			return
		}
		if body, err := io.ReadAll(request.Body); err == nil && !strings.Contains(got, fmt.Sprintf("] [%s]", body)) {
			t.Fatalf("%q: net/http reads the body %q, but here: %q", raw, body, got)
		}
	})
}
