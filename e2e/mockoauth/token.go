package mockoauth

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/oauth2"
)

func (p *Provider) knows(r *http.Request) bool {
	id := r.PostFormValue("client_id")
	return slices.Contains(p.clients, id) || id == ClientID && r.PostFormValue("client_secret") == ClientSecret
}

func (p *Provider) token(w http.ResponseWriter, r *http.Request) {
	if kind := r.PostFormValue("grant_type"); kind == "refresh_token" || kind == "client_credentials" {
		p.with(func() { p.busy++; p.counts.MostAtOnce = max(p.counts.MostAtOnce, p.busy) })
		time.Sleep(p.options.Latency)
		p.with(func() { p.busy-- })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
		return
	}
	g, refusal := p.judge(r)
	if refusal != "" { // as careless as some real ones
		answer(w, http.StatusBadRequest, object{"error": refusal, "error_description": r.PostFormValue("refresh_token") + r.PostFormValue("client_secret")})
		return
	}
	if p.options.EndsOldAccess {
		maps.DeleteFunc(p.access, func(_ string, a *accessToken) bool { return a.grant == g })
	}
	token := p.issue("access")
	p.access[token] = &accessToken{g, time.Now().Add(p.options.Lifetime)}
	reply := object{"access_token": token, "token_type": "Bearer", "expires_in": int(p.options.Lifetime.Seconds())}
	if !p.options.NoRefresh && r.PostFormValue("grant_type") != "client_credentials" && (g.current == "" || !p.options.KeepsRefresh) {
		g.current = p.issue("refresh")
		p.refresh[g.current], reply["refresh_token"] = g, g.current
	}
	answer(w, http.StatusOK, reply)
}

func (p *Provider) issue(kind string) string {
	p.issued = append(p.issued, kind+"-"+rand.Text())
	return p.issued[len(p.issued)-1]
}

// judge returns the grant that a token request stands on, or the error code.
func (p *Provider) judge(r *http.Request) (*grant, string) {
	if !p.knows(r) {
		return nil, "invalid_client"
	}
	form := r.PostForm
	if form.Get("grant_type") == "client_credentials" {
		return &grant{ask: form}, ""
	}
	code, refresh := form.Get("code")+form.Get("device_code"), form.Get("refresh_token")
	g := cmp.Or(p.codes[code], p.refresh[refresh])
	switch {
	case g == nil || g.revoked || g.ask.Get("client_id") != form.Get("client_id"):
		return nil, "invalid_grant"
	case g.ask.Get("resource") != form.Get("resource"):
		return nil, "invalid_target"
	case !g.approved:
		return nil, "authorization_pending"
	case refresh != g.current:
		p.end(g)
		return nil, "invalid_grant"
	case refresh != "":
		p.counts.Refreshes++
	case form.Has("code") && (g.ask.Get("redirect_uri") != form.Get("redirect_uri") ||
		g.ask.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(form.Get("code_verifier"))):
		return nil, "invalid_grant"
	}
	delete(p.codes, code)
	return g, ""
}
