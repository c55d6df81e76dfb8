package runs

import (
	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// InFlight counts a tenant's runs in one pool that are queued, or those that are running.
func InFlight(q rows.Querier, tenant string, pool access.Pool, state run.State) (n int64, err error) {
	err = q.QueryRow(`SELECT count(*) FROM runs INDEXED BY runs_by_state WHERE tenant = ? AND state = ? AND NOT probe AND pool = ?`,
		tenant, state, pool).Scan(&n)
	return n, err
}
