package audit

import (
	"database/sql"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// A commit is known by its end: the position of its last event. A row lists, as differences, the
// ends that one Apply found for one facet, so a replay writes a row for thousands of commits.
const postingsSchema = `
CREATE TABLE postings (tenant TEXT, facet TEXT, last INTEGER, ends BLOB, PRIMARY KEY (tenant, facet, last)) WITHOUT ROWID;`

// A facet is one of these letters, then its values, each after a space.
const (
	byActor = 'a'
	byRun   = 'r'
	byType  = 'y'
	// The values are a server, an outcome and a tool, and an empty one stands for any. A batch has calls
	// of many, so a search for two at once would gain little from a facet for each.
	bySubject = 's'
)

// postings gathers the rows of one Apply, by tenant and facet with a space between.
type postings struct {
	rows map[string]*posting
	key  []byte
}

type posting struct {
	last int64
	ends []byte
	// wider is, for a server's tool, the rows of that server and of that tool alone. It saves each call two look-ups.
	wider []*posting
}

func (row *posting) file(c *event.Commit) {
	if end := c.Last(); row.last != end {
		row.ends, row.last = binary.AppendUvarint(row.ends, uint64(end-row.last)), end
	}
}

// row returns a facet's row. One that has only empty values is never saved.
func (p *postings) row(c *event.Commit, kind byte, values ...[]byte) *posting {
	key := append(append(p.key[:0], c.Tenant...), ' ', kind)
	for _, value := range values {
		key = append(append(key, ' '), value...)
	}
	if p.key = key; len(key) == len(c.Tenant)+2+len(values) {
		return &posting{}
	}
	row := p.rows[string(key)]
	if row == nil {
		row = &posting{}
		p.rows[string(key)] = row
	}
	return row
}

// add files a commit under a facet.
func (p *postings) add(c *event.Commit, kind byte, values ...[]byte) {
	p.row(c, kind, values...).file(c)
}

func (p *postings) addCall(c *event.Commit, call glance, outcome []byte) {
	row := p.row(c, bySubject, call.server, outcome, call.tool)
	if row.wider == nil {
		row.wider = []*posting{p.row(c, bySubject, call.server, outcome, nil), p.row(c, bySubject, nil, outcome, call.tool)}
	}
	row.file(c)
	for _, wider := range row.wider {
		wider.file(c)
	}
}

func (p *postings) save(tx *sql.Tx) error {
	for _, key := range slices.Sorted(maps.Keys(p.rows)) {
		tenant, facet, _ := strings.Cut(key, " ")
		if _, err := tx.Exec(`INSERT INTO postings VALUES (?, ?, ?, ?)`, tenant, facet, p.rows[key].last, p.rows[key].ends); err != nil {
			return err
		}
	}
	return nil
}

// cursor goes through the commits of one facet, in one direction.
type cursor struct {
	facet string
	ahead []int64 // read and not yet passed
	done  bool    // there is no more to read
}

const (
	selectLater   = `SELECT ends FROM postings WHERE tenant = ?1 AND facet = ?2 AND last >= ?3 ORDER BY last LIMIT 8`
	selectEarlier = `SELECT ends FROM postings WHERE tenant = ?1 AND facet = ?2
		AND last <= coalesce((SELECT min(last) FROM postings WHERE tenant = ?1 AND facet = ?2 AND last >= ?3), ?3)
		ORDER BY last DESC LIMIT 8`
)

// seek returns the facet's first end that is at or beyond from, or 0 if there is none.
func (c *cursor) seek(w *Walk, from int64) (int64, error) {
	if c.pass(w, from); len(c.ahead) == 0 && !c.done {
		query := selectLater
		if w.newest {
			query = selectEarlier
		}
		found, err := rows.Column[[]byte](w.q, query, w.tenant, c.facet, from)
		if err != nil {
			return 0, err
		}
		for _, differences := range found {
			c.ahead = appendEnds(c.ahead, differences)
		}
		if slices.Sort(c.ahead); w.newest {
			slices.Reverse(c.ahead)
		}
		c.pass(w, from)
	}
	if len(c.ahead) == 0 {
		c.done = true
		return 0, nil
	}
	return c.ahead[0], nil
}

func (c *cursor) pass(w *Walk, from int64) {
	for len(c.ahead) > 0 && w.before(c.ahead[0], from) {
		c.ahead = c.ahead[1:]
	}
}

func appendEnds(ends []int64, differences []byte) []int64 {
	for end := int64(0); ; {
		difference, n := binary.Uvarint(differences)
		if n <= 0 {
			return ends
		}
		end += int64(difference)
		ends, differences = append(ends, end), differences[n:]
	}
}

// Walk finds the commits in which a filter may pick something.
type Walk struct {
	q      rows.Querier
	tenant string
	newest bool
	// A commit must have one facet from each group.
	groups [][]cursor
}

func facet(kind byte, values ...string) cursor {
	return cursor{facet: string(kind) + " " + strings.Join(values, " ")}
}

// require adds a group, unless it is empty.
func (w *Walk) require(group ...cursor) {
	if len(group) > 0 {
		w.groups = append(w.groups, group)
	}
}

func (w *Walk) before(a, b int64) bool { return a != b && a < b != w.newest }

// Narrows reports whether the index is of use. If not, every commit must be read.
func (w *Walk) Narrows() bool { return len(w.groups) > 0 }

// Next returns the end of the first such commit that ends at or beyond from, or 0 if there is none.
// From may only move on between calls.
func (w *Walk) Next(from int64) (int64, error) {
	for i, agreed := 0, 0; agreed < len(w.groups); i++ {
		var nearest int64
		group := w.groups[i%len(w.groups)]
		for j := range group {
			end, err := group[j].seek(w, from)
			if err != nil {
				return 0, err
			}
			if nearest == 0 || end != 0 && w.before(end, nearest) {
				nearest = end
			}
		}
		if nearest == 0 {
			return 0, nil
		}
		if agreed++; nearest != from {
			from, agreed = nearest, 1
		}
	}
	return from, nil
}
