package eventlog

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/infra/sqlite"
)

// Projection is a read model. It starts nothing and sends nothing, and its answers depend on
// the commits alone: not on the clock, nor on how they are split between calls.
type Projection interface {
	// Schema creates its tables. When any schema's text changes, all read models are rebuilt.
	Schema() string
	// Apply takes in the next commits. Others run meanwhile, so it may touch only its own tables.
	Apply(tx *sql.Tx, commits []*event.Commit) error
}

// forgetful is a projection that keeps only what is recent. It takes in a long log faster if it can
// ask for the time of the newest commit that a tenant has on streams of a kind.
type forgetful interface {
	ApplyEarly(tx *sql.Tx, commits []*event.Commit, newest func(tenant, kind string) (time.Time, error)) error
}

// views is the file of read models.
type views struct {
	path        string
	db          *sqlite.DB
	projections []Projection
}

// The files beside it: the one that a replay builds, and its checksum while it is closed.
const (
	nextSuffix = ".next"
	sumSuffix  = ".sum"
)

// checkpoint names the newest commit that the read models have taken in.
type checkpoint struct {
	seq   int64
	nonce string
}

// openViews resumes from the checkpoint. Read models that cannot be resumed start again from nothing.
func openViews(path string, projections []Projection) (*views, checkpoint, error) {
	sum, unknown := os.ReadFile(path + sumSuffix)
	if err := errors.Join(sqlite.Remove(path+nextSuffix), os.RemoveAll(path+sumSuffix)); err != nil {
		return nil, checkpoint{}, err
	}
	if unknown != nil || string(sum) == sumOf(path) {
		if db, err := sqlite.Open(path, sqlite.Rebuildable); err == nil {
			v, at := &views{path, db, projections}, checkpoint{}
			if db.Readers.QueryRow(`SELECT seq, nonce FROM checkpoint WHERE schema = ?`, v.schema()).Scan(&at.seq, &at.nonce) == nil {
				return v, at, nil
			}
			_ = db.Close() // it is about to be deleted
		}
	}
	v, err := createViews(path, sqlite.Rebuildable, projections)
	return v, checkpoint{}, err
}

// createViews puts empty read models in place of whatever is at path.
func createViews(path string, durability sqlite.Durability, projections []Projection) (*views, error) {
	if err := sqlite.Remove(path); err != nil {
		return nil, err
	}
	db, err := sqlite.Open(path, durability)
	if err != nil {
		return nil, err
	}
	v, script := &views{path, db, projections}, `CREATE TABLE checkpoint (seq INTEGER, nonce TEXT, schema BLOB)`
	for _, p := range projections {
		script += ";" + p.Schema()
	}
	err = db.Write(func(tx *sql.Tx) error {
		if _, err := tx.Exec(script); err != nil {
			return err
		}
		_, err := tx.Exec(`INSERT INTO checkpoint VALUES (0, '', ?)`, v.schema())
		return err
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return v, nil
}

// schema covers the known events too. Else an older version could resume past an event that it cannot read.
func (v *views) schema() []byte {
	digest := sha256.New()
	fmt.Fprintln(digest, event.Version, event.Types())
	for _, p := range v.projections {
		_, _ = io.WriteString(digest, p.Schema()) // a hash never fails
	}
	return digest.Sum(nil)
}

func (v *views) close() error {
	if err := v.db.Close(); err != nil {
		return err
	}
	_, inUse := os.Stat(v.path + "-wal") // by another program, which will yet change the file
	if sum := sumOf(v.path); sum != "" && inUse != nil && os.WriteFile(v.path+sumSuffix, []byte(sum), 0o600) != nil {
		_ = os.Remove(v.path + sumSuffix) // the next start does without
	}
	return nil
}

// maxSummedBytes keeps start-up quick. Damage to a larger file shows when a query meets it.
const maxSummedBytes = 128 << 20

// sumOf returns the checksum of a closed database, or "" if it has none.
func sumOf(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	sum := crc32.NewIEEE()
	if info, err := f.Stat(); err != nil || info.Size() > maxSummedBytes {
		return ""
	}
	if _, err := io.Copy(sum, f); err != nil {
		return ""
	}
	return fmt.Sprintf("%08x\n", sum.Sum32())
}

var errApplying = errors.New("updating the read models")

// sharedEvents is the size of page from which the projections gain by running side by side.
const sharedEvents = 500

// apply moves every read model, and the checkpoint with them.
func (v *views) apply(p page) error {
	events := 0
	for _, c := range p.commits {
		events += c.Count
	}
	err := v.db.Write(func(tx *sql.Tx) error {
		var group errgroup.Group
		for _, projection := range v.projections {
			if events >= sharedEvents {
				group.Go(func() error {
					if f, ok := projection.(forgetful); ok {
						return f.ApplyEarly(tx, p.commits, p.store.newestOf)
					}
					return projection.Apply(tx, p.commits)
				})
			} else if err := projection.Apply(tx, p.commits); err != nil {
				return err
			}
		}
		if err := group.Wait(); err != nil {
			return err
		}
		_, err := tx.Exec(`UPDATE checkpoint SET seq = ?, nonce = ?`, p.seq, p.commits[len(p.commits)-1].Nonce)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errApplying, err)
	}
	return nil
}
