// Package access decides who may do what: tenants, tokens and their levels.
package access

import (
	"slices"

	"github.com/toolcrib/toolcrib/domain/refuse"
)

// DefaultTenant is the operator's own tenant. It exists without having been added.
const DefaultTenant = "default"

// Level is what a token may do.
type Level string

// The levels. An admin may do all that the others may, and a dispatcher all that a viewer may.
const (
	Admin      Level = "admin"
	Dispatcher Level = "dispatcher"
	Viewer     Level = "viewer"
	Runner     Level = "runner"
)

// Pool is a group of runners.
type Pool string

const (
	// SelfHosted runners belong to one tenant.
	SelfHosted Pool = "self-hosted"
	// Managed runners belong to the operator and serve every tenant.
	Managed Pool = "managed"
)

// Check refuses a pool that does not exist.
func (p Pool) Check() error {
	if p != SelfHosted && p != Managed {
		return refuse.Invalid("there is no pool %.40q: use self-hosted or managed", p)
	}
	return nil
}

// Caller is whoever sent a request.
type Caller struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Pool   Pool   `json:"pool,omitempty"`
}

// The callers that need no token on the log.
var (
	// Operator holds the admin token that the control plane was started with.
	Operator = Caller{Tenant: DefaultTenant, Name: "operator", Level: Admin}
	// LocalRunner is the runner inside the control plane's process.
	LocalRunner = Caller{Tenant: DefaultTenant, Name: "local", Level: Runner, Pool: SelfHosted}
)

const systemName = "toolcrib"

// System is the control plane acting by itself within a tenant.
func System(tenant string) Caller { return Caller{Tenant: tenant, Name: systemName, Level: Admin} }

// Actor is how events name the caller. A managed runner also acts in other tenants' logs,
// where its bare name could be taken for one of theirs.
func (c Caller) Actor() string {
	if c.Pool == Managed {
		return "managed:" + c.Name
	}
	return c.Name
}

// IsOperator reports whether the caller may act on the installation as a whole.
func (c Caller) IsOperator() bool { return c.Level == Admin && c.Tenant == DefaultTenant }

// Need refuses a caller whose level does not include the given one.
func (c Caller) Need(level Level) error {
	if c.Level == Admin || c.Level == level || c.Level == Dispatcher && level == Viewer {
		return nil
	}
	return refuse.Forbidden("the token %q has the level %s, and this needs %s: use another token", c.Name, c.Level, level)
}

// NeedOperator refuses all but the admins of the default tenant.
func (c Caller) NeedOperator() error {
	if !c.IsOperator() {
		return refuse.Forbidden("only an admin of the tenant %q may do this: use such a token", DefaultTenant)
	}
	return nil
}

func reserved(name string) bool {
	return slices.Contains([]string{Operator.Name, LocalRunner.Name, systemName}, name)
}
