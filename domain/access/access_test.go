package access

import (
	"testing"

	. "github.com/toolcrib/toolcrib/domain/event/eventtest"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

func TestCreateToken(t *testing.T) {
	create := func(c CreateToken) Decision { return When(c.Decide(Given[Token](t), "digest")) }
	created := TokenCreated{Name: "ci", Level: Runner, Pool: SelfHosted, Digest: "digest"}
	create(CreateToken{Name: "ci", Level: Runner}).Then(t, created)
	create(CreateToken{Name: "ci", Level: Runner, Pool: Managed, Tenant: "acme"}).Refused(t, refuse.KindForbidden, "serves every tenant")
	create(CreateToken{Name: "ci", Level: Viewer, Pool: Managed}).Refused(t, refuse.KindInvalid, "only a runner's token")
	create(CreateToken{Name: "operator", Level: Admin}).Refused(t, refuse.KindConflict, "toolcrib's own")
	When(CreateToken{Name: "ci", Level: Admin}.Decide(Given[Token](t, created), "other")).Refused(t, refuse.KindConflict, "already exists")
}

func TestATenantIsAddedOnce(t *testing.T) {
	When(AddTenant{Name: "acme"}.Decide(Given[Tenant](t))).Then(t, TenantAdded{Name: "acme"})
	When(AddTenant{Name: "acme"}.Decide(Given[Tenant](t, TenantAdded{Name: "acme"}))).Refused(t, refuse.KindConflict, "already exists")
	When(AddTenant{Name: DefaultTenant}.Decide(Given[Tenant](t))).Refused(t, refuse.KindConflict, "already exists")
}
