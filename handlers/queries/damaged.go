package queries

import (
	"errors"

	"github.com/toolcrib/toolcrib/infra/sqlite"
	"github.com/toolcrib/toolcrib/projections/rows"
)

// Damaged reports whether a query failed because the read models are damaged, which a rebuild cures.
func Damaged(err error) bool { return sqlite.Broken(err) || errors.Is(err, rows.ErrDamaged) }
