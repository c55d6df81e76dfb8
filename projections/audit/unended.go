package audit

import (
	"bytes"
	"database/sql"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

const unendedSchema = `
CREATE TABLE unended (tenant TEXT, stream TEXT, call INTEGER, PRIMARY KEY (tenant, stream, call)) WITHOUT ROWID;`

// trackCalls keeps the calls whose start is on the log and whose end is not.
func trackCalls(tx *sql.Tx, c *event.Commit) error {
	if kind, _ := c.Subject(); kind != calls.Kind {
		return nil
	}
	for r := range c.Records() {
		var statement string
		switch {
		case r.Type == calls.Started{}.Type():
			statement = `INSERT OR IGNORE INTO unended VALUES (?, ?, ?)`
		case bytes.Contains(r.Data, []byte(`announced":true`)):
			statement = `DELETE FROM unended WHERE tenant = ? AND stream = ? AND call = ?`
		default:
			continue
		}
		if _, err := tx.Exec(statement, c.Tenant, c.Stream, gjson.GetBytes(r.Data, "call").Int()); err != nil {
			return err
		}
	}
	return nil
}

// Unended reports whether the log has no end for a call that it has the start of.
func Unended(q rows.Querier, tenant, stream string, call int64) (open bool, err error) {
	err = q.QueryRow(`SELECT count(*) FROM unended WHERE tenant = ? AND stream = ? AND call = ?`, tenant, stream, call).Scan(&open)
	return open, err
}
