package http1

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/toolcrib/toolcrib/infra/rawio"
)

// Dial opens a connection.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// dialer reaches one origin, perhaps through a proxy.
type dialer struct {
	origin, proxy *url.URL
	open          Dial
	sessions      tls.ClientSessionCache

	// What a request in the clear needs in order to pass through the proxy.
	targetPrefix, proxyHeader string
}

func newDialer(origin *url.URL, dial Dial) (d dialer, err error) {
	d = dialer{origin: origin, open: dial, sessions: tls.NewLRUClientSessionCache(2)}
	if dial != nil {
		return d, nil
	}
	d.open = new(net.Dialer).DialContext
	if d.proxy, err = http.ProxyFromEnvironment(&http.Request{URL: origin}); d.proxy == nil {
		return d, err
	}
	if d.proxy.Scheme != "http" && d.proxy.Scheme != "https" {
		return d, fmt.Errorf("the environment names a %s proxy, but only http and https ones work", d.proxy.Scheme)
	}
	if origin.Scheme == "http" {
		d.targetPrefix, d.proxyHeader = "http://"+origin.Host, d.proxyAuthorization()
	}
	return d, nil
}

// BasicAuth returns the Authorization value for the user in a URL.
func BasicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

func (d *dialer) proxyAuthorization() string {
	if d.proxy.User == nil {
		return ""
	}
	return "Proxy-Authorization: " + BasicAuth(d.proxy.User) + "\r\n"
}

// Address returns a URL's host with its port spelled out.
func Address(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}

func (d *dialer) dial(ctx context.Context) (*clientConn, error) {
	first := cmp.Or(d.proxy, d.origin)
	socket, err := d.open(ctx, "tcp", Address(first))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, err := d.secure(socket, first)
	if err == nil && d.proxy != nil && d.origin.Scheme == "https" {
		if err = d.tunnel(conn); err == nil {
			conn, err = d.secure(conn, d.origin)
		}
	}
	if err != nil {
		_ = socket.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &clientConn{wire: newWire(conn), quiet: rawio.Quiet(socket)}, nil
}

func (d *dialer) secure(conn net.Conn, peer *url.URL) (net.Conn, error) {
	if peer.Scheme != "https" {
		return conn, nil
	}
	secured := tls.Client(conn, &tls.Config{
		ServerName: peer.Hostname(), NextProtos: []string{"http/1.1"}, ClientSessionCache: d.sessions, MinVersion: tls.VersionTLS12,
	})
	return secured, secured.Handshake()
}

func (d *dialer) tunnel(conn net.Conn) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", Address(d.origin), d.proxyAuthorization()); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy at %s answered %d", d.proxy.Host, response.StatusCode)
	}
	return err
}
