// Package mockoauth is a strict OAuth authorization server, and servers that it protects.
//
// Its refresh tokens are good for one use, and a second use revokes the grant, as providers do when
// they suspect theft. It insists on PKCE, and on the resource indicator in every token request.
package mockoauth

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"
)

// The client that is registered from the start. It must send its secret in the form.
const (
	ClientID     = "known-client"
	ClientSecret = "known-client-secret-5d1c"
)

// Options are the ways in which providers differ.
type Options struct {
	Lifetime       time.Duration // of an access token; an hour unless given
	Latency        time.Duration // of each refresh, also a service account's
	KeepsRefresh   bool          // a refresh token lasts, and no new one is returned
	NoRefresh      bool          // there are no refresh tokens
	EndsOldAccess  bool          // a refresh ends the grant's earlier access tokens
	NoRegistration bool
}

// Counts is what a provider has seen.
type Counts struct {
	Refreshes     int // that succeeded
	MostAtOnce    int // refreshes under way together
	RevokedGrants int
	Unauthorized  int // requests that a protected server answered with 401
}

// Provider is a running authorization server.
type Provider struct {
	URL string

	options Options
	mu      sync.Mutex
	counts  Counts
	busy    int
	down    bool
	issued  []string
	clients []string
	codes   map[string]*grant // also device codes
	refresh map[string]*grant
	access  map[string]*accessToken
}

type grant struct {
	ask      url.Values // as in the authorization request
	approved bool
	current  string // the refresh token that still works
	revoked  bool
}

type accessToken struct {
	*grant
	expires time.Time
}

// Start serves a provider on loopback until the test ends.
func Start(t testing.TB, options Options) *Provider {
	options.Lifetime = cmp.Or(options.Lifetime, time.Hour)
	p := &Provider{options: options, codes: map[string]*grant{}, refresh: map[string]*grant{}, access: map[string]*accessToken{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", p.metadata)
	mux.HandleFunc("POST /register", p.locked(p.register))
	mux.HandleFunc("GET /authorize", p.locked(p.authorize))
	mux.HandleFunc("POST /device", p.locked(p.device))
	mux.HandleFunc("GET /activate", p.locked(p.activate))
	mux.HandleFunc("POST /revoke", p.locked(p.revoke))
	mux.HandleFunc("POST /token", p.token)
	server := httptest.NewUnstartedServer(mux)
	p.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return p
}

func (p *Provider) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *Provider) locked(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { p.with(func() { handle(w, r) }) }
}

// Counts returns what the provider has seen so far.
func (p *Provider) Counts() (counts Counts) {
	p.with(func() { counts = p.counts })
	return counts
}

// Issued returns every access and refresh token so far, for a test to search for.
func (p *Provider) Issued() (tokens []string) {
	p.with(func() { tokens = slices.Clone(p.issued) })
	return tokens
}

// SetDown makes the token endpoint answer 503, or stop that.
func (p *Provider) SetDown(down bool) { p.with(func() { p.down = down }) }

// EndAccess ends every access token before its time.
func (p *Provider) EndAccess() { p.with(func() { clear(p.access) }) }

// RevokeAll ends every grant, as a user does in the provider's settings.
func (p *Provider) RevokeAll() {
	p.with(func() {
		for _, g := range p.refresh {
			p.end(g)
		}
		clear(p.access)
	})
}

func (p *Provider) end(g *grant) {
	if !g.revoked {
		g.revoked = true
		p.counts.RevokedGrants++
	}
}

// Approve is the person at the browser: it opens a sign-in page and agrees. It returns the address
// that the browser is then sent to, without going there. After a device code there is none.
func Approve(page string) (string, error) {
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := browser.Get(page)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode >= 400 {
		return "", fmt.Errorf("the sign-in page answered %s", reply.Status)
	}
	return reply.Header.Get("Location"), nil
}

type object = map[string]any

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (p *Provider) metadata(w http.ResponseWriter, _ *http.Request) {
	metadata := object{
		"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
		"device_authorization_endpoint": p.URL + "/device", "revocation_endpoint": p.URL + "/revoke",
		"code_challenge_methods_supported": []string{"S256"}, "authorization_response_iss_parameter_supported": true,
	}
	if !p.options.NoRegistration {
		metadata["registration_endpoint"] = p.URL + "/register"
	}
	answer(w, http.StatusOK, metadata)
}

func (p *Provider) register(w http.ResponseWriter, _ *http.Request) {
	p.clients = append(p.clients, rand.Text())
	answer(w, http.StatusCreated, object{"client_id": p.clients[len(p.clients)-1], "token_endpoint_auth_method": "none"})
}

func (p *Provider) authorize(w http.ResponseWriter, r *http.Request) {
	ask, code := r.URL.Query(), rand.Text()
	if ask.Get("code_challenge_method") != "S256" || ask.Get("response_type") != "code" {
		answer(w, http.StatusBadRequest, object{"error": "invalid_request"})
		return
	}
	p.codes[code] = &grant{ask: ask, approved: true}
	http.Redirect(w, r, ask.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {ask.Get("state")}, "iss": {p.URL}}.Encode(), http.StatusFound)
}

func (p *Provider) device(w http.ResponseWriter, r *http.Request) {
	code := rand.Text()
	_ = r.ParseForm()
	p.codes[code] = &grant{ask: r.PostForm}
	answer(w, http.StatusOK, object{"device_code": code, "user_code": "WDJB-MJHT", "verification_uri": p.URL + "/activate", "interval": 1, "expires_in": 600})
}

func (p *Provider) activate(http.ResponseWriter, *http.Request) {
	for _, g := range p.codes {
		g.approved = true
	}
}

func (p *Provider) revoke(w http.ResponseWriter, r *http.Request) {
	if !p.knows(r) {
		answer(w, http.StatusUnauthorized, object{"error": "invalid_client"})
	} else if g := p.refresh[r.PostFormValue("token")]; g != nil {
		p.end(g)
	}
}
