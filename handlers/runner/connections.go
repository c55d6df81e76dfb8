package runner

import (
	"context"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/handlers/proxy"
	"github.com/toolcrib/toolcrib/infra/bridge"
)

// connect gives a server its connection's tokens, and a plain API its bridge.
func (a *attempt) connect(s *proxy.Server) {
	if s.Access.Withheld != "" {
		return
	}
	if name := s.Name; s.Connection != "" {
		s.Tokens = &tokenSource{
			connection: s.Connection, turn: make(chan struct{}, 1),
			ask: func(ctx context.Context, challenge connection.Challenge) (connection.Token, error) {
				challenge.Server = name
				return a.outbox.client.AccessToken(ctx, a.Attempt.ID, challenge)
			},
			warn:   func(text string) { a.warn("the server %s: %s", name, text) },
			masker: a.masker, storedMasker: a.agentMasker,
		}
	}
	if s.Transport == registry.API {
		api, err := bridge.New(bridge.Config{Server: s.Server, Access: s.Access, Tokens: s.Tokens, Dial: a.dial(), Masker: a.masker})
		if err != nil {
			s.Access.Withheld = err.Error()
			return
		}
		s.InProcess = api.Answer
	}
}
