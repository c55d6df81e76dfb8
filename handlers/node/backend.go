package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolcrib/toolcrib/handlers/commands"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/home"
	"github.com/toolcrib/toolcrib/infra/locker"
)

// BackendConfig says where the log lives. The zero value means in the home.
type BackendConfig struct{}

// openBackend gives the handlers their log and their locker.
func (n *Node) openBackend(ctx context.Context, _ Config, h *commands.Config) error {
	log, shelf := n.Home.Data(home.LogFile), n.Home.Data(home.LockerFile)
	if exists(log) && !exists(shelf) {
		return fmt.Errorf("the locker %s is missing, and the log points into it: restore it from a backup", shelf)
	}
	file, err := locker.OpenFile(shelf)
	if err != nil {
		return err
	}
	n.OnClose(file.Close)
	if h.Locker, err = n.openLocker(ctx, file); err != nil {
		return err
	}
	store, err := eventlog.OpenStore(log)
	if err != nil {
		return err
	}
	if h.Log, err = eventlog.Open(store, eventlog.Embedded{Store: store}, n.Home.Data(home.ViewsFile), projections...); err != nil {
		return errors.Join(err, store.Close())
	}
	n.OnClose(h.Log.Close)
	return nil
}
