package proxy_test

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// load is a closed loop of calls to echo.
type load struct {
	name                        string
	inFlight, arguments, result int
}

// target is one session with whatever serves echo.
type target struct {
	address, head string
	meta          string // what each call's params start with
	calls         atomic.Int64
}

// line is a connection that writes its requests by hand, to leave the cores to what is measured.
type line struct {
	net.Conn
	in    *bufio.Reader
	out   []byte
	reply bytes.Buffer
}

func (t *target) dial() (*line, error) {
	conn, err := net.Dial("tcp", t.address)
	if err != nil {
		return nil, err
	}
	return &line{Conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}, conn.SetDeadline(time.Now().Add(time.Minute))
}

func (l *line) post(head, start, end string) (http.Header, error) {
	l.out = fmt.Appendf(l.out[:0], "%sContent-Length: %d\r\n\r\n%s", head, len(start)+len(end), start)
	l.out = append(l.out, end...)
	if _, err := l.Write(l.out); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(l.in, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	l.reply.Reset()
	if _, err = l.reply.ReadFrom(response.Body); response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %.200s", response.Status, &l.reply)
	}
	return response.Header, err
}

func openTarget(tb testing.TB, at endpoint) *target {
	tb.Helper()
	u, err := url.Parse(at.URL)
	crib.Must(tb, err)
	t := &target{address: u.Host, head: "POST " + u.Path + " HTTP/1.1\r\nHost: " + u.Host +
		"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\nMcp-Protocol-Version: 2025-06-18\r\n"}
	for name, value := range at.Headers {
		t.head += name + ": " + value + "\r\n"
	}
	l, err := t.dial()
	crib.Must(tb, err)
	defer l.Close()
	for _, message := range []string{
		`"id":"a","method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"load","version":"1"}}}`,
		`"method":"notifications/initialized"}`, `"id":"b","method":"tools/list"}`,
	} {
		header, err := l.post(t.head, `{"jsonrpc":"2.0",`, message)
		crib.Must(tb, err)
		if session := header.Get("Mcp-Session-Id"); session != "" && message[:8] == `"id":"a"` {
			t.head += "Mcp-Session-Id: " + session + "\r\n"
		}
	}
	return t
}

// goStateless has the calls made under 2026-07-28.
func (t *target) goStateless() {
	t.head = strings.Replace(t.head, "2025-06-18", modern, 1) + "Mcp-Method: tools/call\r\nMcp-Name: echo\r\n"
	t.meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"` + modern + `","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}},`
}

// run keeps up a load for a time, and checks each reply. It returns calls a second, and the median microseconds of one.
func (t *target) run(tb testing.TB, shape load, span time.Duration) (rate, micros float64) {
	tb.Helper()
	var callers errgroup.Group
	took, began, text := make([][]time.Duration, shape.inFlight), time.Now(), sourceText(shape.arguments)+`"}}}`
	for i := range took {
		callers.Go(func() error {
			l, err := t.dial()
			if err != nil {
				return err
			}
			defer l.Close()
			for sent := began; sent.Sub(began) < span; took[i] = append(took[i], time.Since(sent)) {
				id := t.calls.Add(1)
				tag := fmt.Sprintf("<%d>", id)
				start := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{%s"name":"echo","arguments":{"tag":%q,"bytes":%d,"text":"`, id, t.meta, tag, shape.result)
				sent = time.Now()
				if _, err := l.post(t.head, start, text); err != nil {
					return err
				}
				if l.reply.Len() < shape.result || !bytes.Contains(l.reply.Bytes(), []byte(tag)) {
					return fmt.Errorf("a wrong reply to call %d: %.200s", id, &l.reply)
				}
			}
			return nil
		})
	}
	crib.Must(tb, callers.Wait())
	elapsed, all := time.Since(began), slices.Concat(took...)
	return float64(len(all)) / elapsed.Seconds(), median(all).Seconds() * 1e6
}

func median[T float64 | time.Duration](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
