package cli

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/infra/home"
)

// listenFlags says where and how a control plane listens.
type listenFlags struct {
	address string
}

func addClusterFlags(cmd *cobra.Command, s *serving) {
	cmd.Flags().StringVar(&s.listen.address, "listen", "", "listen on `HOST:PORT` (default: a free loopback port, the same as last time if it can)")
}

// site is a control plane's listener.
type site struct {
	url      string
	local    string // for the CLI and the runner on this machine
	listener net.Listener
	server   http.Server
}

func (f listenFlags) open(h home.Home) (*site, error) {
	listener, err := f.listener(h)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		_ = listener.Close() // nothing has used it
		return nil, errors.New("tokens and credentials would cross the network in the clear: listen on a loopback address")
	}
	url := "http://" + listener.Addr().String()
	return &site{url: url, local: url, listener: listener, server: http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}}, nil
}

func (f listenFlags) listener(h home.Home) (net.Listener, error) {
	if f.address != "" {
		return net.Listen("tcp", f.address)
	}
	if last, ok := strings.CutPrefix(h.LastAddress().URL, "http://"); ok {
		if listener, err := net.Listen("tcp", last); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// serve answers requests until close.
func (s *site) serve(handler http.Handler, logger zerolog.Logger) error {
	s.server.Handler, s.server.ErrorLog = handler, log.New(logger, "", 0)
	if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// close gives the requests under way a moment to finish. It may be called again.
func (s *site) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if s.server.Shutdown(ctx) != nil {
		_ = s.server.Close() // their senders will send them again
	}
	_ = s.listener.Close() // in case it was never served
}
