// Package handshakes remembers how each registration last came up, and its last test.
package handshakes

import (
	"bytes"
	"database/sql"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE handshakes (tenant TEXT, server TEXT, registration INTEGER, failed INTEGER, handshake TEXT, PRIMARY KEY (tenant, server, registration));
CREATE TABLE last_tests (tenant TEXT, server TEXT, registration INTEGER, run TEXT, PRIMARY KEY (tenant, server, registration)) WITHOUT ROWID;`
}

// Handshake is what a run or a test got of a server.
type Handshake struct {
	run.ServerAttached
	Time time.Time `json:"time"`
}

// Run is the id of that run or test.
func (h *Handshake) Run() string { return run.Of(h.Attempt) }

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	type registration struct {
		tenant, name string
		id           int64
	}
	latest := map[registration]*Handshake{}
	for _, c := range commits {
		if kind, _ := c.Subject(); kind != run.StreamKind {
			continue
		}
		for r := range c.Records() {
			var err error
			switch r.Type {
			case run.ServerAttached{}.Type(), run.ServerDropped{}.Type():
				h := &Handshake{Time: r.Time}
				err = json.Unmarshal(r.Data, &h.ServerAttached)
				latest[registration{c.Tenant, h.Name, h.ID}] = h
			case run.Dispatched{}.Type():
				err = noteTest(tx, c.Tenant, r.Data)
			}
			if err != nil {
				return err
			}
		}
	}
	for key, h := range latest {
		if _, err := tx.Exec(`REPLACE INTO handshakes VALUES (?, ?, ?, ?, ?)`, key.tenant, key.name, key.id, h.Reason != "", rows.JSON(h)); err != nil {
			return err
		}
	}
	return nil
}

func noteTest(tx *sql.Tx, tenant string, dispatched []byte) error {
	if !bytes.Contains(dispatched, []byte(run.Probe)) { // most runs need no decoding
		return nil
	}
	var spec run.Spec
	if err := json.Unmarshal(dispatched, &spec); err != nil || spec.Kind != run.Probe {
		return err
	}
	_, err := tx.Exec(`REPLACE INTO last_tests VALUES (?, ?, ?, ?)`, tenant, spec.Servers[0].Name, spec.Servers[0].ID, spec.ID)
	return err
}

// Last returns the latest handshake with a registration.
func Last(q rows.Querier, tenant, server string, registration int64) (h Handshake, found bool, err error) {
	return rows.One[Handshake](q, `SELECT handshake FROM handshakes WHERE tenant = ? AND server = ? AND registration = ?`, tenant, server, registration)
}

// Failed returns the names that have a registration whose latest handshake failed, in order.
func Failed(q rows.Querier, tenant string) ([]string, error) {
	return rows.Column[string](q, `SELECT DISTINCT server FROM handshakes WHERE tenant = ? AND failed ORDER BY server`, tenant)
}

// LastTest returns the id of a registration's latest test, or nothing.
func LastTest(q rows.Querier, tenant, server string, registration int64) (id string, err error) {
	err = q.QueryRow(`SELECT coalesce((SELECT run FROM last_tests WHERE tenant = ? AND server = ? AND registration = ?), '')`,
		tenant, server, registration).Scan(&id)
	return id, err
}
