package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolcrib/toolcrib/domain/credential"
	"github.com/toolcrib/toolcrib/infra/mask"
)

// Refresh trades an access token that has run out, or is about to, for its connection's current one.
type Refresh func(ctx context.Context, stale credential.Token) (credential.Token, error)

// Tokens keeps one connection's access token fresh. It is safe for concurrent use.
type Tokens struct {
	refresh Refresh
	masker  *mask.Masker
	current atomic.Pointer[heldToken]
	turn    chan struct{} // held while refreshing
}

type heldToken struct {
	credential.Token
	renewAt time.Time // zero if it is not known to expire
}

// NewTokens starts from a redeemed token. Every token is added to masker before it is used.
func NewTokens(first credential.Token, refresh Refresh, masker *mask.Masker) *Tokens {
	t := &Tokens{refresh: refresh, masker: masker, turn: make(chan struct{}, 1)}
	t.hold(first)
	return t
}

// hold plans the renewal half a minute ahead, or less for a token too short-lived for that.
func (t *Tokens) hold(token credential.Token) {
	t.masker.Add(token.Value)
	held := &heldToken{Token: token}
	if !token.Expires.IsZero() {
		held.renewAt = token.Expires.Add(-min(30*time.Second, max(time.Until(token.Expires)/4, 0)))
	}
	t.current.Store(held)
}

// Current returns the token, refreshed first if it is about to expire.
func (t *Tokens) Current(ctx context.Context) (string, error) {
	held := t.current.Load()
	if held.renewAt.IsZero() || time.Now().Before(held.renewAt) {
		return held.Value, nil
	}
	value, err := t.replace(ctx, held)
	if err != nil && time.Now().Before(held.Expires) {
		return held.Value, nil
	}
	return value, err
}

// Renew returns a token to try after a server has answered 401 to rejected.
func (t *Tokens) Renew(ctx context.Context, rejected string) (string, error) {
	held := t.current.Load()
	if held.Value != rejected {
		return held.Value, nil
	}
	return t.replace(ctx, held)
}

// replace refreshes stale, unless another caller has done so meanwhile.
func (t *Tokens) replace(ctx context.Context, stale *heldToken) (string, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	if held := t.current.Load(); held != stale {
		return held.Value, nil
	}
	fresh, err := t.refresh(ctx, stale.Token)
	if err != nil {
		return "", err
	}
	t.hold(fresh)
	return fresh.Value, nil
}
