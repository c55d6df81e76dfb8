package panel

import (
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// policy allows our own script and style sheet, and nothing inline. The script sends every form itself.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'none'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types panel"

func (p *panel) guard(next http.Handler) http.Handler {
	public, _ := url.Parse(p.PublicURL) // serve has checked it
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cache-Control", "no-store")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		switch {
		case !ownHost(r, public):
			p.refuse(w, refuse.Forbidden("the panel does not answer to the host %.100q: if that is its address, give it to 'toolcrib serve' as --public-url", r.Host))
		case crossSite(r, public):
			p.refuse(w, refuse.Forbidden("the panel takes no request from another site: open it directly"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ownHost shuts out a name that a stranger has pointed at this machine.
func ownHost(r *http.Request, public *url.URL) bool {
	asked := &url.URL{Host: strings.ToLower(r.Host)}
	name := asked.Hostname()
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return name != "" && (connection.Loopback(asked) || strings.EqualFold(name, public.Hostname()) ||
		local != nil && local.IP.Equal(net.ParseIP(name)) || r.TLS != nil && strings.EqualFold(name, r.TLS.ServerName))
}

// crossSite reports whether another origin, which may be another port, made the request.
// It may link to the panel, as a provider does after a sign-in: that gets only the shell.
func crossSite(r *http.Request, public *url.URL) bool {
	if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" && keyOf(r) == "" {
		return false
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site != "same-origin" && site != "none"
	}
	origin := r.Header.Get("Origin")
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && (host == "" || host != r.Host && host != public.Host)
}
