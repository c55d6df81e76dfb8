package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/credential"
)

// Session is a grant's tokens, with the client that they were issued to.
type Session struct {
	Client       Client    `json:"client"`
	Scopes       []string  `json:"scopes,omitempty"`
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Obtained     time.Time `json:"obtained"`
	Expires      time.Time `json:"expires,omitzero"`
}

// Refresh gets a session's successor. A service account needs none to start from.
func (a *Account) Refresh(ctx context.Context, s *Session) (*Session, error) {
	if a.ServiceAccount() && s == nil {
		return a.AsClient(ctx, nil)
	} else if a.ServiceAccount() {
		return a.clientToken(ctx, s.Client, s.Scopes)
	}
	next, err := a.token(ctx, s.Client, s.Scopes, form("grant_type", "refresh_token", "refresh_token", s.RefreshToken))
	if e, ok := errors.AsType[*Error](err); ok && e.Failure == connection.Refusal {
		// GitHub and Slack have words of their own for invalid_grant. A client that we registered cannot be mended, only replaced.
		if slices.Contains([]string{"invalid_grant", "bad_refresh_token", "invalid_refresh_token"}, e.Code) ||
			s.Client.Registered && (e.Code == "invalid_client" || e.Code == "unauthorized_client") {
			e.Failure = connection.Revoked
		}
	}
	return next, err
}

// AsClient gets a service account its first session, with further scopes if any are given.
func (a *Account) AsClient(ctx context.Context, more []string) (*Session, error) {
	p, err := a.discover(ctx)
	if err != nil {
		return nil, err
	}
	c, err := a.identify(ctx, p, "", "")
	if err != nil {
		return nil, err
	}
	return a.clientToken(ctx, c, connection.Union(p.scopes, more))
}

func (a *Account) clientToken(ctx context.Context, c Client, scopes []string) (*Session, error) {
	return a.token(ctx, c, scopes, form("grant_type", "client_credentials", "scope", strings.Join(scopes, " ")))
}

// token asks the token endpoint, for any kind of grant. While it is unknown how the provider wants
// the client's secret, a refusal of one way is followed by the other, and the session remembers it.
func (a *Account) token(ctx context.Context, c Client, scopes []string, params url.Values) (*Session, error) {
	if c.Style == oauth2.AuthStyleAutoDetect {
		c.Style = oauth2.AuthStyleInHeader
		session, err := a.token(ctx, c, scopes, params)
		if e, ok := errors.AsType[*Error](err); !ok || e.Failure != connection.Refusal ||
			slices.Contains([]string{"invalid_grant", "invalid_scope", "access_denied", "authorization_pending", "slow_down"}, e.Code) {
			return session, err
		}
		c.Style = oauth2.AuthStyleInParams
	}
	if c.Resource != "" {
		params.Set("resource", c.Resource)
	}
	// Only this part of the library takes both a grant type and further parameters. It keeps the
	// old refresh token when no new one comes.
	config := clientcredentials.Config{ClientID: c.ID, ClientSecret: a.secret(&c), TokenURL: c.TokenURL, AuthStyle: c.Style, EndpointParams: params}
	asked := time.Now()
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, a.client()))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, answered(c.TokenURL, refused.Response.StatusCode, refused.ErrorCode, refused.ErrorDescription,
			config.ClientSecret, params.Get("refresh_token"), params.Get("code"), params.Get("code_verifier"), params.Get("device_code"))
	}
	if err != nil {
		return nil, unanswered(c.TokenURL, err)
	}
	if credential.CheckText("", token.AccessToken) != nil || strings.ContainsAny(token.AccessToken, "\r\n") {
		return nil, refusal("%s gave a token that no header can carry", host(c.TokenURL))
	}
	session := &Session{Client: c, Scopes: scopes, AccessToken: token.AccessToken, RefreshToken: token.RefreshToken, Obtained: asked.UTC()}
	if token.Expiry.After(time.Now()) { // its life may have begun as soon as we asked
		session.Expires = token.Expiry.Add(-time.Since(asked)).UTC()
	}
	return session, nil
}

// Revoke asks the provider to end the grant, if it offers that.
func (a *Account) Revoke(ctx context.Context, s *Session) error {
	if s.Client.RevokeURL == "" {
		return nil
	}
	var failures []error
	for _, token := range []string{s.RefreshToken, s.AccessToken} {
		if token == "" {
			continue
		}
		reply, err := a.post(ctx, &s.Client, s.Client.RevokeURL, form("token", token))
		if err != nil {
			return err
		}
		if failures = append(failures, reply.Body.Close()); reply.StatusCode >= 300 {
			failures = append(failures, answered(s.Client.RevokeURL, reply.StatusCode, "", ""))
		}
	}
	return cmp.Or(failures...)
}

// post sends a form in the client's name.
func (a *Account) post(ctx context.Context, c *Client, address string, params url.Values) (*http.Response, error) {
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}}
	params.Set("client_id", c.ID)
	if secret := a.secret(c); secret != "" && c.Style == oauth2.AuthStyleInParams {
		params.Set("client_secret", secret)
	} else if secret != "" {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID)+":"+url.QueryEscape(secret))))
	}
	return a.do(ctx, http.MethodPost, address, params.Encode(), header)
}

// form takes names and values in turn, and leaves out the empty ones.
func form(pairs ...string) url.Values {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			values.Set(pair[0], pair[1])
		}
	}
	return values
}
