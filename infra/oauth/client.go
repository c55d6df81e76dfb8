package oauth

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/toolcrib/toolcrib/domain/connection"
)

// Client is who we are to one authorization server, and where it takes our requests.
type Client struct {
	ID string `json:"id"`
	// Registered marks a client that we made. Only that one's Secret is kept here: the settings'
	// own is looked up at each use, so that it can be changed.
	Registered bool             `json:"registered,omitempty"`
	Secret     string           `json:"secret,omitempty"`
	Style      oauth2.AuthStyle `json:"style,omitempty"` // zero until it is known

	Issuer    string `json:"issuer,omitempty"`
	TokenURL  string `json:"token_url"`
	RevokeURL string `json:"revoke_url,omitempty"`
	Resource  string `json:"resource,omitempty"`
}

func (a *Account) secret(c *Client) string {
	if c.Registered {
		return c.Secret
	}
	return a.ClientSecret.Text
}

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

// identify picks the client: the settings' own, else their metadata document, else a new registration.
func (a *Account) identify(ctx context.Context, p *provider, redirect string, scope string) (Client, error) {
	c := Client{ID: a.ClientID, Issuer: p.Issuer, TokenURL: p.TokenEndpoint, RevokeURL: p.RevocationEndpoint, Resource: p.resource}
	switch {
	case c.ID != "":
		c.Style = style(a.ClientSecret.Text, p.TokenEndpointAuthMethodsSupported...)
	case a.ClientMetadataURL != "" && p.ClientIDMetadataDocumentSupported:
		c.ID, c.Style = a.ClientMetadataURL, oauth2.AuthStyleInParams
	case p.RegistrationEndpoint != "":
		registered, err := a.register(ctx, p, redirect, scope)
		if err != nil {
			return c, err
		}
		c.ID, c.Registered = registered.ClientID, true
		if registered.TokenEndpointAuthMethod != "none" {
			c.Secret = registered.ClientSecret
		}
		if c.Style = style(c.Secret, registered.TokenEndpointAuthMethod); c.Style == oauth2.AuthStyleAutoDetect {
			c.Style = style(c.Secret, p.TokenEndpointAuthMethodsSupported...)
		}
	default:
		return c, refusal("%s does not register clients by itself: create one there, and add the connection with its --client-id", host(p.Issuer))
	}
	return c, nil
}

// style is how to present a secret. With both ways on offer, only trying tells which one the client was given.
func style(secret string, methods ...string) oauth2.AuthStyle {
	basic, post := slices.Contains(methods, "client_secret_basic"), slices.Contains(methods, "client_secret_post")
	switch {
	case secret == "" || post && !basic:
		return oauth2.AuthStyleInParams
	case basic && !post:
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleAutoDetect
}

func (a *Account) register(ctx context.Context, p *provider, redirect, scope string) (*oauthex.ClientRegistrationResponse, error) {
	ask := &oauthex.ClientRegistrationMetadata{
		ClientName: "toolcrib", ApplicationType: "native", Scope: scope,
		RedirectURIs: []string{}, GrantTypes: []string{deviceGrant},
	}
	if redirect != "" {
		ask.RedirectURIs, ask.GrantTypes, ask.ResponseTypes = []string{redirect}, []string{"authorization_code"}, []string{"code"}
		if u, err := url.Parse(redirect); err == nil && !connection.Loopback(u) {
			ask.ApplicationType = "web"
		}
	}
	if len(p.GrantTypesSupported) == 0 || slices.Contains(p.GrantTypesSupported, "refresh_token") {
		ask.GrantTypes = append(ask.GrantTypes, "refresh_token")
	}
	for _, method := range []string{"client_secret_post", "client_secret_basic", "none"} { // the last one on offer
		if slices.Contains(p.TokenEndpointAuthMethodsSupported, method) {
			ask.TokenEndpointAuthMethod = method
		}
	}
	registered, err := oauthex.RegisterClient(ctx, p.RegistrationEndpoint, ask, a.client())
	if _, unreached := errors.AsType[*url.Error](err); unreached {
		return nil, unanswered(p.RegistrationEndpoint, err)
	}
	if err != nil {
		said := "" // the library's other errors repeat the reply, which may hold a secret
		if refused, ok := errors.AsType[*oauthex.ClientRegistrationError](err); ok {
			said = " (" + answered(p.RegistrationEndpoint, 400, refused.ErrorCode, refused.ErrorDescription).text + ")"
		}
		return nil, refusal("%s would not register a client%s: create one there, and add the connection with its --client-id", host(p.RegistrationEndpoint), said)
	}
	return registered, nil
}
