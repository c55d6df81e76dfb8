package node

import (
	"net/http"

	"github.com/toolcrib/toolcrib/handlers/panel"
	"github.com/toolcrib/toolcrib/projections/handshakes"
)

func init() {
	projections = append(projections, handshakes.Projection{})
	mounts = append(mounts, func(n *Node, mux *http.ServeMux) error {
		mux.Handle("/", panel.New(panel.Config{Commands: n.Handlers, PublicURL: n.PublicURL, Closing: n.Closing, Failed: n.Failed}))
		return nil
	})
}
