package commands

import (
	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/projections/active"
)

// needConnection refuses a registration whose connection does not exist.
func (h *Handlers) needConnection(_ string, server *registry.Server) error {
	if server.Connection == "" {
		return nil
	}
	return refuse.NotFound("there is no connection %.40q", server.Connection)
}

// SecretUsers says for each secret's name what points at it.
func (h *Handlers) SecretUsers(tenant string) (map[string][]string, error) {
	return active.SecretUsers(h.Log.Views, tenant)
}

// namedKeys returns the locker keys that a tenant's registry points at.
func (h *Handlers) namedKeys(tenant string) ([]string, error) {
	return active.Keys(h.Log.Views, tenant)
}
