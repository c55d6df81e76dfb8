package locker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/toolcrib/toolcrib/infra/sqlite"
)

const fileFormat1 = `CREATE TABLE items (key TEXT PRIMARY KEY, tenant TEXT NOT NULL, sealed BLOB NOT NULL)`

// File is the shelf for one machine: a SQLite table whose deleted rows are overwritten.
type File struct {
	path string
	db   *sqlite.DB

	erasing sync.Mutex
	traces  bool // the write-ahead log may hold what has been deleted
}

// OpenFile opens the shelf at path, and creates it if need be.
func OpenFile(path string) (*File, error) {
	f := &File{path: path, traces: true} // a crash may have come between deleting and emptying
	var err error
	if f.db, err = sqlite.Open(path, sqlite.Durable, "secure_delete(1)"); err != nil {
		return nil, f.failure(err)
	}
	if err := f.db.Migrate(fileFormat1); err != nil {
		_ = f.db.Close() // the first failure is the one to tell
		return nil, f.failure(err)
	}
	return f, nil
}

// Put implements Shelf.
func (f *File) Put(_ context.Context, items []Item) error {
	return f.failure(f.db.Write(func(tx *sql.Tx) error {
		for _, item := range items {
			if _, err := tx.Exec(`REPLACE INTO items VALUES (?, ?, ?)`, item.Key, item.Tenant, item.Sealed); err != nil {
				return err
			}
		}
		return nil
	}))
}

// Get implements Shelf.
func (f *File) Get(_ context.Context, key string) (Item, error) {
	item := Item{Key: key}
	err := f.db.Readers.QueryRow(`SELECT tenant, sealed FROM items WHERE key = ?`, key).Scan(&item.Tenant, &item.Sealed)
	if errors.Is(err, sql.ErrNoRows) {
		return item, ErrMissing
	}
	return item, f.failure(err)
}

// Keys implements Shelf.
func (f *File) Keys(_ context.Context, after, before string, limit int) (keys []string, err error) {
	rows, err := f.db.Readers.Query(`SELECT key FROM items WHERE key > ? AND key < ? ORDER BY key LIMIT ?`, after, before, limit)
	if err != nil {
		return nil, f.failure(err)
	}
	defer rows.Close()
	for rows.Next() {
		var key string
		if err := rows.Scan(&key); err != nil {
			return nil, f.failure(err)
		}
		keys = append(keys, key)
	}
	return keys, f.failure(rows.Err())
}

// Delete implements Shelf. It also empties the write-ahead log, which would still hold the bytes.
func (f *File) Delete(_ context.Context, keys []string) error {
	f.erasing.Lock()
	defer f.erasing.Unlock()
	err := f.db.Write(func(tx *sql.Tx) error {
		for _, key := range keys {
			result, err := tx.Exec(`DELETE FROM items WHERE key = ?`, key)
			if err != nil {
				return err
			}
			n, _ := result.RowsAffected() // this driver always knows
			f.traces = f.traces || n > 0
		}
		return nil
	})
	if err == nil && f.traces {
		err = f.db.EmptyWAL()
		f.traces = err != nil
	}
	return f.failure(err)
}

// Close implements Shelf.
func (f *File) Close() error { return f.db.Close() }

func (f *File) failure(err error) error {
	switch {
	case err == nil:
		return nil
	case sqlite.Corrupt(err):
		return fmt.Errorf("the locker is damaged (%s: %s): restore it from a backup", f.path, err.Error())
	}
	return fmt.Errorf("the locker %s: %w", f.path, err)
}
