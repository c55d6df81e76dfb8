package http1_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/infra/http1"
)

func get(t *testing.T, c *http1.Client) (string, error) {
	t.Helper()
	response, err := c.Do(t.Context(), http.MethodGet, "/", []byte("Host: h\r\n"))
	if err != nil {
		return "", err
	}
	defer response.Close()
	body, err := response.ReadContent(nil, 100)
	return fmt.Sprint(response.StatusCode, " ", string(body)), err
}

func TestResponsesAreFramedAsHTTPSays(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi":                                    "200 hi",
		"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200\r\ncontent-length: 2\r\n\r\nhi":       "200 hi",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n": "200 hi",
		"HTTP/1.0 200 OK\n\nhi":                          "200 hi",
		"HTTP/1.1 204 No Content\r\n\r\n":                "204 ",
		"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nhi": "unexpected EOF",
		"SSH-2.0-OpenSSH\r\n\r\n":                        "not HTTP/1.1",
		"":                                               "closed before a reply",
	} {
		c, _ := http1.NewClient(&url.URL{Scheme: "http", Host: "h"}, func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_, _ = http.ReadRequest(bufio.NewReader(far))
				_, _ = io.WriteString(far, raw)
			}()
			return near, nil
		})
		if got, err := get(t, c); !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%q: got %q, %v; want %q", raw, got, err, want)
		}
		c.Close()
	}
}

func TestAConnectionThatTheServerHasClosedIsNotUsed(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	origin, _ := url.Parse(server.URL)
	c, _ := http1.NewClient(origin, nil)
	defer c.Close()
	for range 3 {
		if _, err := get(t, c); err != nil {
			t.Fatal(err)
		}
		server.CloseClientConnections()
	}
}

func TestRule7_NothingIsSentToAServerWithAnUntrustedCertificate(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	origin, _ := url.Parse(server.URL)
	c, _ := http1.NewClient(origin, nil)
	_, err := get(t, c)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted {
		t.Fatalf("got %v", err)
	}
}
