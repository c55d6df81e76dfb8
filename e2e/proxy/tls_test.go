package proxy_test

import (
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

func TestAnHTTPSServerIsReachedDirectlyAndThroughTheCompanysProxy(t *testing.T) {
	t.Parallel()
	remote := httptest.NewTLSServer(http.HandlerFunc(echoOverHTTP))
	t.Cleanup(remote.Close)
	// Only the gateway knows where example.com, the name in the test certificate, is.
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", remote.Listener.Addr().String())
		if err != nil || r.Host != "example.com:443" || r.Header.Get("Proxy-Authorization") != "Basic bWU6cHc=" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go pump(near, far)
		pump(far, near)
	}))
	t.Cleanup(gateway.Close)

	c := crib.New(t)
	authority := filepath.Join(c.User, "authority.pem")
	crib.Must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: remote.Certificate().Raw}), 0o600))
	c = c.With("SSL_CERT_FILE="+authority, "HTTPS_PROXY=http://me:pw@"+gateway.Listener.Addr().String())
	addEcho(c, "near", remote.URL)
	addEcho(c, "far", "https://example.com/mcp")
	a := startAttempt(t, c)
	for _, server := range []string{"near", "far"} {
		s := a.connect(t, server)
		for range 2 {
			wantIn(t, call(t, s, "echo", `{"tag":"hello","bytes":100000}`), "hello")
		}
	}
}
