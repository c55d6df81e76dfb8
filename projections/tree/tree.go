// Package tree is a Merkle tree over each tenant's events, as they were when this node first saw them.
//
// Its root is what a checkpoint signs. Beside the root it keeps the first bytes of each leaf's
// hash, so that a verification can say which event differs.
package tree

import (
	"database/sql"
	"fmt"
	"math/bits"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string {
	return `
CREATE TABLE trees (tenant TEXT PRIMARY KEY, tree TEXT) WITHOUT ROWID;
CREATE TABLE leaves (tenant TEXT, block INTEGER, marks BLOB, PRIMARY KEY (tenant, block));`
}

// A row of leaves fills half a page.
const (
	markBytes   = 4
	blockLeaves = 500
)

// growth is a tenant's tree with the marks that one Apply has added.
type growth struct {
	Tree
	marks []byte
}

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	grown := map[string]*growth{}
	for _, c := range commits {
		g := grown[c.Tenant]
		if g == nil {
			stored, err := Of(tx, c.Tenant)
			if err != nil {
				return err
			}
			g = &growth{Tree: stored}
			grown[c.Tenant] = g
		}
		if c.Position != g.Size+1 {
			return fmt.Errorf("the log is damaged (event %d of the tenant %s is missing or out of order): restore it from a backup", g.Size+1, c.Tenant)
		}
		for r := range c.Records() {
			leaf := g.Add(r)
			g.marks = append(g.marks, leaf[:markBytes]...)
		}
	}
	for tenant, g := range grown {
		if err := g.save(tx, tenant); err != nil {
			return err
		}
	}
	return nil
}

func (g *growth) save(tx *sql.Tx, tenant string) error {
	for marks := g.marks; len(marks) > 0; {
		index := g.Size - int64(len(marks)/markBytes)
		part := marks[:min(len(marks), int(blockLeaves-index%blockLeaves)*markBytes)]
		_, err := tx.Exec(`INSERT INTO leaves VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET marks = CAST(marks || excluded.marks AS BLOB)`,
			tenant, index/blockLeaves, part)
		if err != nil {
			return err
		}
		marks = marks[len(part):]
	}
	_, err := tx.Exec(`REPLACE INTO trees VALUES (?, ?)`, tenant, rows.JSON(&g.Tree))
	return err
}

// Of returns a tenant's tree.
func Of(q rows.Querier, tenant string) (Tree, error) {
	t, _, err := rows.One[Tree](q, `SELECT tree FROM trees WHERE tenant = ?`, tenant)
	if err == nil && len(t.Peaks) != bits.OnesCount64(uint64(t.Size)) {
		err = fmt.Errorf("%w: the tree of the tenant %s is malformed", rows.ErrDamaged, tenant)
	}
	return t, err
}

// Leaves reads back the marks of a tenant's leaves.
type Leaves struct {
	Querier rows.Querier
	Tenant  string

	block int64
	marks []byte
}

// Has reports whether the event at a position had this hash, as far as its mark can tell.
func (l *Leaves) Has(position int64, leaf [32]byte) (bool, error) {
	block, offset := (position-1)/blockLeaves, int((position-1)%blockLeaves)*markBytes
	if l.marks == nil || block != l.block {
		l.block = block
		err := l.Querier.QueryRow(`SELECT (SELECT marks FROM leaves WHERE tenant = ? AND block = ?)`, l.Tenant, block).Scan(&l.marks)
		if err != nil {
			return false, err
		}
	}
	return len(l.marks) >= offset+markBytes && [markBytes]byte(l.marks[offset:]) == [markBytes]byte(leaf[:]), nil
}
