package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolcrib/toolcrib/infra/home"
	"github.com/toolcrib/toolcrib/infra/locker"
)

// openLocker opens a shelf under the master key. That finishes a rotation, if one is due.
func (n *Node) openLocker(ctx context.Context, shelf locker.Shelf) (*locker.Locker, error) {
	former, err := n.Home.FormerMasterKeys()
	if err != nil {
		return nil, err
	}
	l, err := locker.Open(ctx, shelf, n.master, former...)
	switch {
	case errors.Is(err, locker.ErrWrongKey):
		return nil, fmt.Errorf("%w; check %s and %s", err, home.MasterKeyVariable, n.Home.MasterKeyPath())
	case errors.Is(err, locker.ErrHalfRotated):
		return nil, fmt.Errorf("%w: set %s and %s", err, home.MasterKeyVariable, home.OldMasterKeyVariable)
	}
	return l, err
}
