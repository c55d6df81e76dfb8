package proxy_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// sourceLine is already escaped. Real results are as full of quotes, tabs and line ends.
const sourceLine = `\tif len(row) == 0 { return fmt.Errorf(\"no row in %q\", name) }\n`

var source = sync.OnceValue(func() string { return strings.Repeat(sourceLine, 1<<20/len(sourceLine)) })

// sourceText returns about size bytes for the inside of a JSON string.
func sourceText(size int) string { return source()[:size-size%len(sourceLine)] }

// beEcho is a server that costs next to nothing, on stdio or at an address. Its tool returns its tag and then some text.
func beEcho(address []string) error {
	if len(address) > 0 {
		return http.ListenAndServe(address[0], http.HandlerFunc(echoOverHTTP)) //nolint:gosec // on loopback, for one test
	}
	in, out := bufio.NewReaderSize(os.Stdin, 1<<20), bufio.NewWriterSize(os.Stdout, 64<<10)
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return nil //nolint:nilerr // its client has gone
		}
		for _, part := range echo(line) {
			_, _ = out.WriteString(part)
		}
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
	}
}

// eventsPath is where echo answers with an event stream, as the official SDKs do by default.
const eventsPath = "/events"

func echoOverHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body := make([]byte, max(r.ContentLength, 0))
	_, _ = io.ReadFull(r.Body, body) // a broken one is answered with an error
	parts, size := echo(string(body)), 0
	for _, part := range parts {
		size += len(part)
	}
	switch {
	case size == 0:
		w.WriteHeader(http.StatusAccepted)
	case r.URL.Path == eventsPath:
		w.Header().Set("Content-Type", "text/event-stream")
		parts = append(append([]string{"event: message\ndata: "}, parts...), "\n")
		defer http.NewResponseController(w).Flush() // so that the stream's end comes apart, as it does from real servers
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	for _, part := range parts {
		_, _ = io.WriteString(w, part)
	}
}

// echo returns the parts of the reply to a message.
func echo(message string) []string {
	head := `{"jsonrpc":"2.0","id":` + gjson.Get(message, "id").Raw
	switch method := gjson.Get(message, "method").Str; {
	case strings.HasPrefix(method, "notifications/"):
		return nil
	case method == "tools/call":
		tag, size := gjson.Get(message, "params.arguments.tag").Str, gjson.Get(message, "params.arguments.bytes").Int()
		return []string{head, `,"result":{"content":[{"type":"text","text":"`, tag, sourceText(int(size)), "\"}]}}\n"}
	case method == "initialize":
		return []string{head, `,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}}` + "\n"}
	case method == "tools/list":
		return []string{head, `,"result":{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}}` + "\n"}
	}
	return []string{head, `,"error":{"code":-32601,"message":"no such method"}}` + "\n"}
}

// beRelay copies bytes between one address and another, unread: the least that a proxy in its own process can cost.
func beRelay(addresses []string) error {
	listener, err := net.Listen("tcp", addresses[0])
	if err != nil {
		return err
	}
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		far, err := net.Dial("tcp", addresses[1])
		if err != nil {
			return err
		}
		go pump(near, far)
		go pump(far, near)
	}
}

func pump(to, from net.Conn) {
	defer to.Close()
	// Hiding the types keeps the kernel's splice out of it, which is the slower way for small messages.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
}
