package client

import (
	"context"
	"net/url"

	"github.com/toolcrib/toolcrib/domain/connection"
)

// BeginLogin starts a sign-in, in place of any that is under way.
func (c *Client) BeginLogin(ctx context.Context, name string, begin connection.BeginLogin) (connection.Prompt, error) {
	return Post[connection.Prompt](ctx, c, "/v1/connections/"+url.PathEscape(name)+"/logins", begin)
}

// FinishLogin hands in the query that the browser came back with, or tries a device code once.
func (c *Client) FinishLogin(ctx context.Context, query string) (connection.Progress, error) {
	return Post[connection.Progress](ctx, c, "/v1/logins/finish", connection.FinishLogin{Query: query})
}

// AccessToken asks for the current token of a server's connection. Each one that it gets is in the ledger.
func (c *Client) AccessToken(ctx context.Context, attempt string, ask connection.Challenge) (connection.Token, error) {
	return Post[connection.Token](ctx, c, attemptPath(attempt, "tokens"), ask)
}
