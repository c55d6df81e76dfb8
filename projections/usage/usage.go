// Package usage counts each server's calls over the last 24 hours, by when they happened, and over all time.
//
// A row holds all of one server's tools for one span of time. There are rows of three lengths,
// so that any 24 hours are at most 39 of them, however many calls there were.
package usage

import (
	"database/sql"
	"math"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
)

// Window is how far back usage looks, to the minute.
const Window = 24 * time.Hour

const (
	hour          = 60
	windowMinutes = int64(Window / time.Minute)
	// ever is both the span and the start of the row for all time.
	ever = math.MaxInt64
	// tooOld is the minute of a call that counts in that row alone.
	tooOld = math.MinInt64
)

// spans are the lengths of rows in minutes. Each divides the next.
var spans = [...]int64{1, 10, hour}

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

// reach is the first minute that is kept once the log has a call of this time.
func reach(t time.Time) int64 { return (minuteOf(t)/hour-1)*hour - windowMinutes }

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE usage (
	tenant TEXT, span INTEGER, server TEXT, start INTEGER, calls INTEGER, failures INTEGER, tallies BLOB,
	PRIMARY KEY (tenant, span, server, start));
CREATE INDEX usage_by_age ON usage (tenant, start, span, server, calls, failures);`
}

// Apply takes in the next commits.
func (p Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	return p.ApplyEarly(tx, commits, func(string, string) (time.Time, error) { return time.Time{}, nil })
}

// ApplyEarly does the same, but writes no row that the tenant's newest calls will make too old to keep.
func (Projection) ApplyEarly(tx *sql.Tx, commits []*event.Commit, newest func(tenant, kind string) (time.Time, error)) error {
	batches := map[string]*batch{}
	for _, c := range commits {
		if kind, _ := c.Subject(); kind != calls.Kind {
			continue
		}
		b := batches[c.Tenant]
		if b == nil {
			last, err := newest(c.Tenant, calls.Kind)
			if err != nil {
				return err
			}
			b = &batch{tx: tx, tenant: c.Tenant, floor: reach(last), servers: map[string]*server{}}
			batches[c.Tenant] = b
		}
		if err := b.take(c); err != nil {
			return err
		}
	}
	for _, b := range batches {
		if err := b.flush(); err != nil {
			return err
		}
	}
	return nil
}

// batch holds one tenant's calls until they are counted.
type batch struct {
	tx      *sql.Tx
	tenant  string
	floor   int64 // earlier minutes get no rows
	pruned  int64 // the minute before which rows were last dropped
	servers map[string]*server
	call    calls.Call // the one being read
}

type rowKey struct{ span, start int64 }

type server struct {
	names   []string // of its tools
	numbers map[string]int32
	marks   []mark
}

func (b *batch) take(c *event.Commit) error {
	if err := b.prune(reach(c.Time)); err != nil {
		return err
	}
	oldest, call := max(b.floor, minuteOf(c.Time)-windowMinutes), &b.call
	for r := range c.Records() {
		*call = calls.Call{}
		if _, err := json.Parse(r.Data, call, json.DontCopyString|json.DontMatchCaseInsensitiveStructFields); err != nil {
			return err
		}
		if call.At.After(c.Time) { // the runner's clock is ahead
			call.At = c.Time
		}
		s := b.servers[call.Server]
		if s == nil {
			s = &server{numbers: map[string]int32{}}
			b.servers[call.Server] = s
		}
		m := markOf(call, s.number(call.Name()))
		if m.minute < oldest {
			m.minute = tooOld
		}
		s.marks = append(s.marks, m)
	}
	return nil
}

func (s *server) number(tool string) int32 {
	n, found := s.numbers[tool]
	if !found {
		n = int32(len(s.names))
		s.numbers[tool], s.names = n, append(s.names, tool)
	}
	return n
}

// rows sorts the marks into the rows that they count in. Neighbours mostly share their minute, so a row gets a few long stretches.
func (s *server) rows() map[rowKey][][]mark {
	rows := map[rowKey][][]mark{{ever, ever}: {s.marks}}
	for rest := s.marks; len(rest) > 0; {
		minute, n := rest[0].minute, 1
		for n < len(rest) && rest[n].minute == minute {
			n++
		}
		for _, span := range spans {
			if key := (rowKey{span, minute / span * span}); minute != tooOld {
				rows[key] = append(rows[key], rest[:n])
			}
		}
		rest = rest[n:]
	}
	return rows
}

// prune drops the rows that no window reaches any more. It goes by the log's time, not the clock's.
func (b *batch) prune(before int64) error {
	if before == b.pruned || before < b.floor {
		return nil
	}
	if err := b.flush(); err != nil {
		return err
	}
	b.pruned = before
	_, err := b.tx.Exec(`DELETE FROM usage WHERE tenant = ? AND start < ?`, b.tenant, before)
	return err
}

func (b *batch) flush() error {
	var t tallies
	var stored []byte
	for name, s := range b.servers {
		for key, stretches := range s.rows() {
			t.reset()
			err := b.tx.QueryRow(`SELECT (SELECT tallies FROM usage WHERE tenant = ? AND span = ? AND server = ? AND start = ?)`,
				b.tenant, key.span, name, key.start).Scan(&stored)
			if err == nil {
				err = t.absorb(stored)
			}
			if err != nil {
				return err
			}
			t.add(stretches, s.names)
			var sum Counts
			for i := range t.all {
				sum.add(t.all[i].counts())
			}
			_, err = b.tx.Exec(`INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
				SET calls = excluded.calls, failures = excluded.failures, tallies = excluded.tallies`,
				b.tenant, key.span, name, key.start, sum.Calls, sum.Failures, t.appendTo(stored[:0]))
			if err != nil {
				return err
			}
		}
	}
	clear(b.servers)
	return nil
}
