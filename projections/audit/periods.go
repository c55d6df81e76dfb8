package audit

import (
	"database/sql"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Times need not rise along the log, since nodes' clocks differ and jump. So each stretch of
// positions has the earliest and the latest time within it.
const periodsSchema = `
CREATE TABLE periods (
	tenant TEXT, stretch INTEGER, first INTEGER, last INTEGER, earliest INTEGER, latest INTEGER,
	PRIMARY KEY (tenant, stretch)) WITHOUT ROWID;`

const stretchEvents = 1024

func savePeriods(tx *sql.Tx, commits []*event.Commit) error {
	type key struct {
		tenant  string
		stretch int64
	}
	type period struct{ first, last, earliest, latest int64 }
	periods := map[key]period{}
	for _, c := range commits {
		k, at := key{c.Tenant, c.Last() / stretchEvents}, c.Time.UnixMicro()
		p, ok := periods[k]
		if !ok {
			p = period{first: c.Position, earliest: at, latest: at}
		}
		periods[k] = period{p.first, c.Last(), min(p.earliest, at), max(p.latest, at)}
	}
	for k, p := range periods {
		_, err := tx.Exec(`INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
			SET last = excluded.last, earliest = min(earliest, excluded.earliest), latest = max(latest, excluded.latest)`,
			k.tenant, k.stretch, p.first, p.last, p.earliest, p.latest)
		if err != nil {
			return err
		}
	}
	return nil
}

// Bounds narrows a range of positions to those where the filter's times may lie. It may leave first past last.
func (f *Filter) Bounds(q rows.Querier, tenant string, first, last int64) (_, _ int64, err error) {
	if !f.Since.IsZero() {
		err = q.QueryRow(`SELECT max(?2, coalesce((SELECT first FROM periods WHERE tenant = ?1 AND stretch >= ?3 AND latest >= ?4
			ORDER BY stretch LIMIT 1), ?5))`, tenant, first, first/stretchEvents, f.Since.UnixMicro(), last+1).Scan(&first)
	}
	if !f.Until.IsZero() && err == nil {
		err = q.QueryRow(`SELECT min(?2, coalesce((SELECT last FROM periods WHERE tenant = ?1 AND earliest <= ?3
			ORDER BY stretch DESC LIMIT 1), 0))`, tenant, last, f.Until.UnixMicro()).Scan(&last)
	}
	return first, last, err
}
