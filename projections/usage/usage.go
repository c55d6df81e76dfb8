// Package usage counts each server's calls over the last 24 hours, by when they happened.
//
// A row holds all of one server's tools for one span of time. There are rows of three lengths,
// so that any 24 hours are at most 39 of them, however many calls there were.
package usage

import (
	"database/sql"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Window is how far back usage looks, to the minute.
const Window = 24 * time.Hour

const (
	hour          = 60
	windowMinutes = int64(Window / time.Minute)
)

// spans are the lengths of rows in minutes. Each divides the next.
var spans = [...]int64{1, 10, hour}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE usage (
	tenant TEXT, span INTEGER, server TEXT, start INTEGER, calls INTEGER, failures INTEGER, tools TEXT,
	PRIMARY KEY (tenant, span, server, start));
CREATE INDEX usage_by_age ON usage (tenant, start, span, server, calls, failures);`
}

type rowKey struct {
	tenant, server string
	span, start    int64
}

// batch holds the rows that one Apply has touched.
type batch struct {
	tx     *sql.Tx
	rows   map[rowKey]tallies
	pruned map[string]int64 // for each tenant, the hour last pruned at

	// Neighbouring calls mostly share their server and minute, and so their rows.
	key    rowKey
	latest [len(spans)]tallies
}

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	b := batch{tx: tx, rows: map[rowKey]tallies{}, pruned: map[string]int64{}}
	var call calls.Call
	for _, c := range commits {
		if kind, _ := c.Subject(); kind != calls.Kind {
			continue
		}
		now := minuteOf(c.Time)
		if err := b.prune(c.Tenant, now/hour); err != nil {
			return err
		}
		for r := range c.Records() {
			call = calls.Call{}
			if _, err := json.Parse(r.Data, &call, json.DontCopyString|json.DontMatchCaseInsensitiveStructFields); err != nil {
				return err
			}
			if call.At.After(c.Time) { // the runner's clock is ahead
				call.At = c.Time
			}
			if minute := minuteOf(call.At); minute >= now-windowMinutes {
				if err := b.add(rowKey{c.Tenant, call.Server, 1, minute}, &call); err != nil {
					return err
				}
			}
		}
	}
	return b.flush()
}

func (b *batch) add(key rowKey, call *calls.Call) (err error) {
	if key != b.key {
		b.key = key
		for i, span := range spans {
			key.span, key.start = span, b.key.start/span*span
			if b.rows[key] == nil {
				t := tallies{}
				err = b.tx.QueryRow(`SELECT coalesce((SELECT tools FROM usage WHERE tenant = ? AND span = ? AND server = ? AND start = ?), '{}')`,
					key.tenant, key.span, key.server, key.start).Scan(rows.JSON(&t))
				if err != nil {
					return err
				}
				b.rows[key] = t
			}
			b.latest[i] = b.rows[key]
		}
	}
	name := call.Name()
	for _, t := range b.latest {
		t.of(name).add(call)
	}
	return nil
}

// prune drops the rows that no window reaches any more. It goes by the log's time, not the clock's.
func (b *batch) prune(tenant string, thisHour int64) error {
	if b.pruned[tenant] == thisHour {
		return nil
	}
	if _, again := b.pruned[tenant]; again {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.pruned[tenant] = thisHour
	_, err := b.tx.Exec(`DELETE FROM usage WHERE tenant = ? AND start < ?`, tenant, (thisHour-1)*hour-windowMinutes)
	return err
}

func (b *batch) flush() error {
	for key, t := range b.rows {
		var sum Counts
		for _, tool := range t {
			sum.add(tool.Counts)
		}
		_, err := b.tx.Exec(`REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?)`,
			key.tenant, key.span, key.server, key.start, sum.Calls, sum.Failures, rows.JSON(&t))
		if err != nil {
			return err
		}
	}
	clear(b.rows)
	b.key = rowKey{}
	return nil
}
