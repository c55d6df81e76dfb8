package sqlite

import (
	"database/sql"
	"fmt"
)

// Migrate brings a database that cannot be rebuilt to the present format. Step n leads from
// format n to n+1, so steps are only ever added. A format from the future is refused.
func (d *DB) Migrate(steps ...string) error {
	return d.Write(func(tx *sql.Tx) error {
		var format int
		if err := tx.QueryRow(`PRAGMA user_version`).Scan(&format); err != nil {
			return err
		}
		if format > len(steps) {
			return fmt.Errorf("it has format %d, written by a newer toolcrib: upgrade this one", format)
		}
		for ; format < len(steps); format++ {
			if _, err := tx.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", steps[format], format+1)); err != nil {
				return err
			}
		}
		return nil
	})
}
