package sqlite

import (
	"context"
	"errors"
	"net/url"

	"modernc.org/sqlite"
)

// Replace overwrites the database with a copy of the one at path, in one transaction.
// It copies pages, so it does not mind damage to what it overwrites.
func (d *DB) Replace(path string) error {
	conn, err := d.writer.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driver any) error {
		restore, err := driver.(*prepared).Conn.(interface {
			NewRestore(string) (*sqlite.Backup, error)
		}).NewRestore((&url.URL{Scheme: "file", Path: path}).String())
		if err != nil {
			return err
		}
		_, err = restore.Step(-1)
		return errors.Join(err, restore.Finish())
	})
}
