// Package http1 carries HTTP/1.1 on the goroutine that asked for it.
//
// net/http's server and client pass each request between goroutines, set timers for it and build
// maps of its headers, which costs more than all else that a relay does. Its client also decides
// by itself when to send again. Here a quick request takes one read and one write, and whatever a
// slow one needs is added later, by one ticker.
package http1

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 2048
	// strangerTime is how long a connection may stay open without a request that is accepted.
	strangerTime = time.Minute
	tick         = 100 * time.Millisecond
)

// Server answers requests on a listener.
type Server struct {
	listener net.Listener
	handle   func(*Exchange)
	slots    chan struct{}
	stop     chan struct{}
	running  sync.WaitGroup

	mu    sync.Mutex
	conns map[*serverConn]struct{} // nil once closed
}

// Serve calls handle for each request, and onTick ten times a second, until Close.
func Serve(listener net.Listener, handle func(*Exchange), onTick func(now time.Time)) *Server {
	s := &Server{
		listener: listener, handle: handle,
		slots: make(chan struct{}, maxConnections), stop: make(chan struct{}), conns: map[*serverConn]struct{}{},
	}
	s.running.Go(s.accept)
	s.running.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-s.stop:
				return
			case <-ticker.C:
				now := time.Now()
				s.tick(now)
				onTick(now)
			}
		}
	})
	return s
}

// Close drops every connection and waits for the handlers.
func (s *Server) Close() {
	close(s.stop)
	_ = s.listener.Close()
	s.mu.Lock()
	for c := range s.conns {
		_ = c.Close()
		if x := c.current.Load(); x != nil {
			x.hangUp()
		}
	}
	s.conns = nil
	s.mu.Unlock()
	s.running.Wait()
}

func (s *Server) accept() {
	for {
		select {
		case s.slots <- struct{}{}:
		case <-s.stop:
			return
		}
		conn, err := s.listener.Accept()
		if err != nil {
			<-s.slots
			if errors.Is(err, net.ErrClosed) {
				return
			}
			time.Sleep(tick) // out of descriptors, for now
			continue
		}
		c := &serverConn{wire: newWire(conn), opened: time.Now()}
		s.mu.Lock()
		if s.conns == nil {
			_ = c.Close()
		} else {
			s.conns[c] = struct{}{}
		}
		s.mu.Unlock()
		s.running.Go(func() {
			s.serve(c)
			s.mu.Lock()
			delete(s.conns, c)
			s.mu.Unlock()
			<-s.slots
		})
	}
}

func (s *Server) tick(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if x := c.current.Load(); x != nil {
			x.tick(now)
		} else if !c.accepted.Load() && now.Sub(c.opened) > strangerTime {
			_ = c.Close()
		}
	}
}

type serverConn struct {
	*wire
	content  []byte // the body of the current request
	opened   time.Time
	accepted atomic.Bool
	current  atomic.Pointer[Exchange]
}

func (s *Server) serve(c *serverConn) {
	defer c.Close()
	for {
		x, err := readExchange(c)
		if err != nil {
			if errors.Is(err, errMalformed) {
				_, _ = io.WriteString(c, "HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
				c.linger()
			}
			return
		}
		c.current.Store(x)
		select {
		case <-s.stop:
			return
		default:
		}
		s.handle(x)
		reusable := x.finish()
		c.current.Store(nil)
		if !reusable {
			c.linger()
			return
		}
	}
}

// linger lets the client read the response. Closing with its request unread would reset the connection.
func (c *serverConn) linger() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok && tcp.CloseWrite() == nil {
		_ = c.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, c.Conn)
	}
}
