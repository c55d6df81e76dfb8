package narrate

import (
	"fmt"
	"strings"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
)

// ofConnection has words for the events whose type alone says too little.
func ofConnection(e event.Event) string {
	switch e := e.(type) {
	case run.TokenGranted:
		return accessToken(e.Connection, e.Serial) + " granted for " + e.Server
	case connection.Added:
		return "connection " + e.Name + " added: " + brief(e.Target())
	case connection.RefreshFailed:
		return because("connection "+e.Name+" got no token", e.Reason)
	case connection.GrantLost:
		return because("connection "+e.Name+" needs a login", e.Reason)
	case connection.TokenRejected:
		return fmt.Sprintf("connection %s needs a login: the server %s has rejected its token", e.Name, e.Server)
	case connection.ScopesWanted:
		return fmt.Sprintf("connection %s lacks scopes that the server %s wants: %s", e.Name, e.Server, brief(strings.Join(e.Scopes, " ")))
	}
	return ""
}

func accessToken(connection string, serial int64) string {
	return fmt.Sprintf("access token %d of the connection %s", serial, connection)
}
