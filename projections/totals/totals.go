// Package totals counts, over all time, the events that an operator would set an alert on.
package totals

import (
	"database/sql"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables. Probes are the tests of servers that are under way, whose results do not count.
func (Projection) Schema() string {
	return `
CREATE TABLE totals (tenant TEXT, type TEXT, subject TEXT, n INTEGER, PRIMARY KEY (tenant, type, subject)) WITHOUT ROWID;
CREATE TABLE probes (tenant TEXT, stream TEXT, PRIMARY KEY (tenant, stream)) WITHOUT ROWID;`
}

// subjects gives for each counted type the field that tells its events apart, if any.
var subjects = map[string]string{
	run.Ended{}.Type():                "state",
	run.ServerDropped{}.Type():        "name",
	run.LeaseLost{}.Type():            "",
	run.Redeemed{}.Type():             "",
	run.RedemptionRefused{}.Type():    "",
	connection.RefreshFailed{}.Type(): "name",
}

type key struct{ tenant, eventType, subject string }

type probe struct{ tenant, stream string }

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) (err error) {
	counts := map[key]int64{}
	var probes []probe
	for _, c := range commits {
		if kind, _ := c.Subject(); kind != run.StreamKind && kind != connection.Kind {
			continue
		}
		if probes == nil {
			if probes, err = rows.Scan(tx, func(p *probe) []any { return []any{&p.tenant, &p.stream} }, `SELECT tenant, stream FROM probes`); err != nil {
				return err
			}
		}
		testing := slices.Contains(probes, probe{c.Tenant, c.Stream})
		for r := range c.Records() {
			field, counted := subjects[r.Type]
			switch {
			case r.Type == run.Dispatched{}.Type() && gjson.GetBytes(r.Data, "kind").Str == string(run.Probe):
				probes = append(probes, probe{c.Tenant, c.Stream})
				_, err = tx.Exec(`INSERT INTO probes VALUES (?, ?)`, c.Tenant, c.Stream)
			case testing && r.Type == run.Ended{}.Type():
				probes = slices.DeleteFunc(probes, func(p probe) bool { return p == probe{c.Tenant, c.Stream} })
				_, err = tx.Exec(`DELETE FROM probes WHERE tenant = ? AND stream = ?`, c.Tenant, c.Stream)
			case counted && (!testing || field == ""):
				counts[key{c.Tenant, r.Type, gjson.GetBytes(r.Data, field).Str}]++
			}
			if err != nil {
				return err
			}
		}
	}
	for k, n := range counts {
		if _, err := tx.Exec(`INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n`, k.tenant, k.eventType, k.subject, n); err != nil {
			return err
		}
	}
	return nil
}

// Of returns how many events of the type of e a tenant has had, by subject.
func Of(q rows.Querier, tenant string, e event.Event) (map[string]int64, error) {
	counts, _, err := rows.One[map[string]int64](q, `SELECT json_group_object(subject, n) FROM totals WHERE tenant = ? AND type = ?`, tenant, e.Type())
	return counts, err
}
