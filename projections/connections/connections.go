// Package connections holds each connection as it stands. A connection's stream grows with every
// refresh, so logins and refreshes start from this state and its version, and never read the stream.
package connections

import (
	"database/sql"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE connections (tenant TEXT, name TEXT, present INTEGER, connection TEXT, PRIMARY KEY (tenant, name));`
}

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	for _, commit := range commits {
		kind, name := commit.Subject()
		if kind != connection.Kind {
			continue
		}
		c, err := Find(tx, commit.Tenant, name)
		if err == nil {
			err = commit.Evolve(&c)
		}
		if err == nil {
			_, err = tx.Exec(`REPLACE INTO connections VALUES (?, ?, ?, ?)`, commit.Tenant, name, c.Exists(), rows.JSON(&c))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Find returns the state of a name, whether or not a connection has it.
func Find(q rows.Querier, tenant, name string) (connection.Connection, error) {
	c, _, err := rows.One[connection.Connection](q, `SELECT connection FROM connections WHERE tenant = ? AND name = ?`, tenant, name)
	return c, err
}

// Get returns one connection.
func Get(q rows.Querier, tenant, name string) (connection.Connection, error) {
	c, err := Find(q, tenant, name)
	if err == nil && !c.Exists() {
		err = connection.NoSuch(name)
	}
	return c, err
}

// List returns a tenant's connections, in order of name.
func List(q rows.Querier, tenant string) ([]connection.Connection, error) {
	return rows.All[connection.Connection](q, `SELECT connection FROM connections WHERE tenant = ? AND present ORDER BY name`, tenant)
}
