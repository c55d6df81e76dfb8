package node

import (
	"context"
	"errors"

	"github.com/toolcrib/toolcrib/handlers/commands"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/home"
)

// BackendConfig says where the log lives. The zero value means in the home.
type BackendConfig struct{}

// openBackend gives the handlers their log and their locker.
func (n *Node) openBackend(ctx context.Context, _ Config, h *commands.Config) error {
	file, err := openShelf(ctx, n.Home)
	if err != nil {
		return err
	}
	n.OnClose(file.Close)
	if h.Locker, err = n.openLocker(ctx, file); err != nil {
		return err
	}
	store, err := eventlog.OpenStore(n.Home.Data(home.LogFile))
	if err != nil {
		return err
	}
	if h.Log, err = eventlog.Open(store, eventlog.Embedded{Store: store}, n.Home.Data(home.ViewsFile), projections...); err != nil {
		return errors.Join(err, store.Close())
	}
	n.OnClose(h.Log.Close)
	return nil
}
