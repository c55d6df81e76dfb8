package connections_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/mockoauth"
)

// fetch sends one request, and fails unless the reply has at least the given size.
func fetch(b *testing.B, method, address, bearer, body string, size int) {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	crib.Must(b, err)
	request.Header = http.Header{"Authorization": {bearer}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	reply, err := http.DefaultClient.Do(request)
	crib.Must(b, err)
	defer reply.Body.Close()
	if n, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK || n < int64(size) {
		b.Fatalf("%s gave %s with %d bytes: %v", address, reply.Status, n, err)
	}
}

// BenchmarkAPIRequest gets a JSON document through the proxy and the bridge, and in turn straight from the API.
func BenchmarkAPIRequest(b *testing.B) {
	for _, size := range []int{1 << 10, 100 << 10, 8 << 20} {
		b.Run(fmt.Sprint(size>>10, "KiB"), func(b *testing.B) {
			document := []byte("[" + strings.Repeat(order+",", size/len(order)) + order + "]")
			api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(document) }))
			defer api.Close()
			c := crib.New(b)
			addServiceAccount(c, "acme", mockoauth.Start(b, mockoauth.Options{}))
			c.Run("mcp", "add", "shop", "--api", api.URL, "--connection", "acme")
			a, _ := execAgent(b, c)
			const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"request","arguments":{"path":"/orders"}}}`
			var direct, through time.Duration
			for b.Loop() {
				start := time.Now()
				fetch(b, http.MethodGet, api.URL+"/orders", "", "", len(document))
				between := time.Now()
				fetch(b, http.MethodPost, a.Servers["shop"].URL, a.Servers["shop"].Headers["Authorization"], call, len(document))
				direct, through = direct+between.Sub(start), through+time.Since(between)
			}
			b.ReportMetric(float64(direct.Microseconds())/float64(b.N), "direct-µs")
			b.ReportMetric(float64(through.Microseconds())/float64(b.N), "bridged-µs")
			b.ReportMetric(float64(through)/float64(direct), "ratio")
		})
	}
}

// BenchmarkRefresh is a call that meets a 401, has its token refreshed and is sent again.
func BenchmarkRefresh(b *testing.B) {
	c, p := crib.New(b), mockoauth.Start(b, mockoauth.Options{})
	addTracker(b, c, p)
	a, _ := execAgent(b, c)
	for b.Loop() {
		p.EndAccess()
		a.must(b, "tracker", "whoami", nil)
	}
}
