// Package mockesdb stands in for EventStoreDB, which no package registry has.
//
// It serves the client's own gRPC definitions. What it does was checked against the source and the
// manual of the server's version 25.0: the gRPC services for streams, the index writer's commit
// check, the enumerators for reads and subscriptions, and the pages on streams and scavenging.
// Whatever toolcrib does not use is left out, and answered with Unimplemented.
package mockesdb

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/EventStore/EventStore-Client-Go/v4/protos/streams"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Options changes how a server starts.
type Options struct {
	// Address is a free port on loopback if it is empty.
	Address string
	// With a Certificate it speaks TLS, and wants Login, as USER:PASSWORD.
	Certificate *tls.Certificate
	Login       string
	// Leader makes it a follower of the server at that address, and one that is too far behind to have anything.
	Leader string
}

// Server is one server with its disk.
type Server struct {
	streams.UnimplementedStreamsServer
	Options
	grpc *grpc.Server

	mu       sync.Mutex
	streams  map[string]*stream
	position uint64
	grew     chan struct{} // closed at each append
	mute     int           // how many more appends get no answer
	hang     string
}

// Start starts a server, which stops when the test ends.
func (o Options) Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{Options: o, streams: map[string]*stream{}, grew: make(chan struct{})}
	if s.Address == "" {
		s.Address = "127.0.0.1:0"
	}
	s.Resume(t)
	t.Cleanup(s.Stop)
	return s
}

// Stop drops every connection, and Resume serves the same data again.
func (s *Server) Stop() { s.grpc.Stop() }

// Resume undoes Stop.
func (s *Server) Resume(t testing.TB) {
	t.Helper()
	listener, err := net.Listen("tcp", s.Address)
	if err != nil {
		t.Fatal(err)
	}
	s.Address = listener.Addr().String()
	options := []grpc.ServerOption{grpc.WaitForHandlers(true)}
	if s.Certificate != nil {
		options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(s.Certificate)))
	}
	server := grpc.NewServer(options...)
	streams.RegisterStreamsServer(server, s)
	s.grpc = server
	go func() { _ = server.Serve(listener) }() // it ends with Stop
}

// LoseAnswers has the next appends stored, and answered as the server does when its cluster is slow to agree.
func (s *Server) LoseAnswers(appends int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mute = appends
}

// HangAfter has each append of a type of event stored, and never answered. An empty type ends that for later ones.
func (s *Server) HangAfter(eventType string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hang = eventType
}

// admit checks the caller, and sends to the leader whoever asks for that.
func (s *Server) admit(ctx context.Context) error {
	given := func(name, value string) bool {
		return slices.Contains(metadata.ValueFromIncomingContext(ctx, name), value)
	}
	if s.Certificate != nil && !given("authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(s.Login))) {
		return status.Error(codes.Unauthenticated, "Unauthorized")
	}
	if s.Leader != "" && given("requires-leader", "true") {
		host, port, _ := net.SplitHostPort(s.Leader)
		return exception(ctx, codes.NotFound, "not-leader", "leader-endpoint-host", host, "leader-endpoint-port", port)
	}
	return nil
}

// exception is a failure that the client knows by its trailers.
func exception(ctx context.Context, code codes.Code, name string, details ...string) error {
	_ = grpc.SetTrailer(ctx, metadata.Pairs(append(details, "exception", name)...)) // the caller has gone
	return status.Error(code, name)
}
