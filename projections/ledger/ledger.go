// Package ledger lists each time that credentials left the control plane, or were asked for in vain.
// It is a view of the runs' streams, and never the judge of a redemption.
package ledger

import (
	"cmp"
	"database/sql"
	"math"
	"strings"
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE ledger (tenant TEXT, position INTEGER, run TEXT, entry TEXT, PRIMARY KEY (tenant, position));
CREATE INDEX ledger_by_run ON ledger (tenant, run, position);`
}

// Outcome says whether credentials left.
type Outcome string

// The outcomes.
const (
	Granted Outcome = "granted"
	Refused Outcome = "refused"
)

// Entry is one request for credentials.
type Entry struct {
	Position int64           `json:"position"`
	Time     time.Time       `json:"time"`
	Run      string          `json:"run"`
	Attempt  string          `json:"attempt"`
	Runner   string          `json:"runner"`
	Outcome  Outcome         `json:"outcome"`
	Servers  []string        `json:"servers,omitempty"`
	Secrets  []run.SecretUse `json:"secrets,omitempty"`
	Reason   string          `json:"reason,omitempty"`
	// Connection is set when an access token left. Its serial tells it from the connection's other tokens.
	Connection string `json:"connection,omitempty"`
	Serial     int64  `json:"serial,omitempty"`
}

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	for _, c := range commits {
		kind, id := c.Subject()
		if kind != run.StreamKind {
			continue
		}
		for r := range c.Records() {
			if !strings.HasPrefix(r.Type, "credentials.") {
				continue
			}
			e, err := r.Decode()
			if err != nil {
				return err
			}
			entry := entryOf(e)
			entry.Position, entry.Time, entry.Run, entry.Runner = r.Position, r.Time, id, r.Actor
			if _, err := tx.Exec(`INSERT INTO ledger VALUES (?, ?, ?, ?)`, c.Tenant, r.Position, id, rows.JSON(&entry)); err != nil {
				return err
			}
		}
	}
	return nil
}

func entryOf(e event.Event) (entry Entry) {
	switch e := e.(type) {
	case run.Redeemed:
		entry = Entry{Attempt: e.Attempt, Outcome: Granted, Servers: e.Servers, Secrets: e.Secrets}
	case run.TokenGranted:
		entry = Entry{Attempt: e.Attempt, Outcome: Granted, Servers: []string{e.Server}, Connection: e.Connection, Serial: e.Serial}
	case run.RedemptionRefused:
		entry = Entry{Attempt: e.Attempt, Outcome: Refused, Reason: e.Reason}
	}
	return entry
}

// List returns a tenant's entries, newest first: those before a position, unless that is 0,
// and of one run, unless that is empty.
func List(q rows.Querier, tenant, runID string, before int64, limit int) ([]Entry, error) {
	before = cmp.Or(before, math.MaxInt64)
	if runID == "" {
		return rows.All[Entry](q, `SELECT entry FROM ledger WHERE tenant = ? AND position < ? ORDER BY position DESC LIMIT ?`, tenant, before, limit)
	}
	return rows.All[Entry](q, `SELECT entry FROM ledger WHERE tenant = ? AND run = ? AND position < ? ORDER BY position DESC LIMIT ?`,
		tenant, runID, before, limit)
}
