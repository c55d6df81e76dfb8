package audit

import (
	"database/sql"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// These are the calls whose start is on the log and whose end is not.
const unendedSchema = `
CREATE TABLE unended (tenant TEXT, stream TEXT, call INTEGER, PRIMARY KEY (tenant, stream, call)) WITHOUT ROWID;`

type callKey struct {
	tenant, stream string
	number         int64
}

// unended gathers the calls that one Apply leaves open, as true, and the earlier ones that it ends.
type unended map[callKey]bool

func (u unended) note(c *event.Commit, r *event.Record, call glance) {
	started := len(call.outcome) == 0
	if !started && !call.announced {
		return
	}
	key := callKey{c.Tenant, c.Stream, gjson.GetBytes(r.Data, "call").Int()}
	if !started && u[key] {
		delete(u, key)
	} else {
		u[key] = started
	}
}

func (u unended) save(tx *sql.Tx) error {
	for key, open := range u {
		statement := `DELETE FROM unended WHERE tenant = ? AND stream = ? AND call = ?`
		if open {
			statement = `INSERT OR IGNORE INTO unended VALUES (?, ?, ?)`
		}
		if _, err := tx.Exec(statement, key.tenant, key.stream, key.number); err != nil {
			return err
		}
	}
	return nil
}

// Unended returns the numbers of a stream's calls that the log has a start and no end for, in order.
func Unended(q rows.Querier, tenant, stream string) ([]int64, error) {
	return rows.Column[int64](q, `SELECT call FROM unended WHERE tenant = ? AND stream = ? ORDER BY call`, tenant, stream)
}
