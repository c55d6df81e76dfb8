package eventlog

import (
	"context"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/toolcrib/toolcrib/infra/locker"
)

// Node is what a node brings to a remote log.
type Node struct {
	// Store is its copy of the log, and IndexPath the file for its index of the locker.
	Store     *Store
	IndexPath string
	// MasterKey only settles which of the nodes that found a log together may go on. Unlock opens the locker.
	MasterKey []byte
	Unlock    func(context.Context, locker.Shelf) (*locker.Locker, error)
	Logger    zerolog.Logger
}

// Founding is a remote log's first record. Nodes may race to write it, and the first wins.
// Its id is also in each node's store and in the locker, so that none is taken for another's.
type Founding struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Founder tells whether a node has the master key that the founder had.
	Founder string `json:"founder"`
}

const (
	// Format is that of the remote logs which this version reads and writes.
	Format = 1
	// IDName is the name of the log's id, among the store's marks and the locker's keys.
	IDName = "log"
)

// Found returns the first record for a new log.
func (n Node) Found() Founding {
	id := rand.Text()
	return Founding{Format: Format, ID: id, Founder: n.fingerprint(id)}
}

func (n Node) fingerprint(id string) string {
	return hex.EncodeToString(Signer(n.MasterKey).MAC([]byte(id), nil))
}

// Replaced is the error for a log whose id is not the one in the node's store.
func Replaced(log string) error {
	return fmt.Errorf("%s is not the log that this node has a copy of. If it was deleted, this copy may be the only one left: "+
		"keep the home. To join another log, use an empty home", log)
}

var (
	// ErrOtherLocker means that a log is younger than its locker.
	ErrOtherLocker = errors.New("its locker is another log's, so it was deleted and made again: restore it, or choose another prefix")
	// ErrLockerLost means that a locker is younger than its log.
	ErrLockerLost = errors.New("the locker was deleted and made again, and the log points into it: restore it")
)

// OpenLocker checks that a shelf is this log's, unlocks it, and returns the log's signer. Used says
// that the log had more than founding records before the shelf was opened. No node writes others
// until the shelf has the log's id.
func (n Node) OpenLocker(ctx context.Context, shelf locker.Shelf, f Founding, used bool) (Signer, error) {
	item, err := shelf.Get(ctx, IDName)
	fresh := errors.Is(err, locker.ErrMissing)
	switch {
	case fresh && used:
		return nil, ErrLockerLost
	case fresh && f.Founder != n.fingerprint(f.ID):
		return nil, locker.ErrWrongKey
	case !fresh && err != nil:
		return nil, err
	case !fresh && string(item.Sealed) != f.ID:
		return nil, ErrOtherLocker
	}
	box, err := n.Unlock(ctx, shelf)
	if err == nil && fresh {
		err = shelf.Put(ctx, []locker.Item{{Key: IDName, Sealed: []byte(f.ID)}})
	}
	if err != nil {
		return nil, err
	}
	return hkdf.Expand(sha256.New, box.Seed(), "toolcrib log", 32)
}
