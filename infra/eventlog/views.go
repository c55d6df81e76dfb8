package eventlog

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/infra/sqlite"
)

// Projection is a read model. It starts nothing and sends nothing, and what it holds depends
// on the commits alone: not on the clock, nor on how they are split between calls.
type Projection interface {
	// Schema creates its tables. When any schema's text changes, all read models are rebuilt.
	Schema() string
	// Apply takes in the next commits.
	Apply(tx *sql.Tx, commits []*event.Commit) error
}

// views is the file of read models.
type views struct {
	db          *sqlite.DB
	projections []Projection
}

// checkpoint names the newest commit that the read models have taken in.
type checkpoint struct {
	seq   int64
	nonce string
}

// openViews resumes from the checkpoint. Read models that cannot be resumed start again from nothing.
func openViews(path string, projections []Projection) (*views, checkpoint, error) {
	v := &views{projections: projections}
	var at checkpoint
	var err error
	if v.db, err = sqlite.Open(path, sqlite.Rebuildable); err == nil {
		if v.db.Readers.QueryRow(`SELECT seq, nonce FROM checkpoint WHERE schema = ?`, v.schema()).Scan(&at.seq, &at.nonce) == nil {
			return v, at, nil
		}
		_ = v.db.Close() // it is about to be deleted
	}
	if err := sqlite.Remove(path); err != nil {
		return nil, at, err
	}
	if v.db, err = sqlite.Open(path, sqlite.Rebuildable); err != nil {
		return nil, at, err
	}
	if err := v.db.Write(v.reset); err != nil {
		return nil, at, errors.Join(err, v.db.Close())
	}
	return v, checkpoint{}, nil
}

func (v *views) schema() []byte {
	digest := sha256.New()
	for _, p := range v.projections {
		_, _ = io.WriteString(digest, p.Schema()) // a hash never fails
	}
	return digest.Sum(nil)
}

// reset leaves every read model empty.
func (v *views) reset(tx *sql.Tx) error {
	var script string
	err := tx.QueryRow(`SELECT coalesce(group_concat('DROP TABLE ' || name || ';', ''), '') FROM sqlite_schema WHERE type = 'table'`).Scan(&script)
	if err != nil {
		return err
	}
	for _, p := range v.projections {
		script += p.Schema() + ";"
	}
	if _, err := tx.Exec(script + `CREATE TABLE checkpoint (seq INTEGER, nonce TEXT, schema BLOB)`); err != nil {
		return err
	}
	_, err = tx.Exec(`INSERT INTO checkpoint VALUES (0, '', ?)`, v.schema())
	return err
}

// apply moves every read model, and the checkpoint with them.
func (v *views) apply(tx *sql.Tx, commits []*event.Commit, seq int64) error {
	for _, c := range commits {
		for r := range c.Records() {
			if err := r.Readable(); err != nil {
				return err
			}
		}
	}
	for _, p := range v.projections {
		if err := p.Apply(tx, commits); err != nil {
			return fmt.Errorf("updating the read models: %w", err)
		}
	}
	_, err := tx.Exec(`UPDATE checkpoint SET seq = ?, nonce = ?`, seq, commits[len(commits)-1].Nonce)
	return err
}
