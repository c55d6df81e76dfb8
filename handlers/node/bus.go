package node

import (
	"net/http"

	"github.com/toolcrib/toolcrib/handlers/bus"
)

func init() {
	mounts = append(mounts, func(n *Node, _ *http.ServeMux) error {
		if n.Topics == nil {
			return nil
		}
		stop, err := bus.Start(n.Handlers)
		if err == nil {
			n.OnClose(stop)
		}
		return err
	})
}
