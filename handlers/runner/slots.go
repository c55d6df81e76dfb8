package runner

import (
	"cmp"
	"context"
	"sync"

	"github.com/toolcrib/toolcrib/domain/run"
)

// maxProbes bounds the probes that run beside the slots, so that `mcp test` need not wait for a long run.
const maxProbes = 8

// slots counts the attempts under way.
type slots struct {
	limit  int
	probes chan struct{}

	mu    sync.Mutex
	taken int
	freed context.CancelFunc // interrupts a claim that was made with no slot free
}

func newSlots(limit int) *slots {
	return &slots{limit: cmp.Or(limit, DefaultSlots), probes: make(chan struct{}, maxProbes), freed: func() {}}
}

// watch reports whether every slot is taken. If so, the context ends when one comes free.
func (s *slots) watch(ctx context.Context) (_ context.Context, full bool, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken < s.limit {
		return ctx, false, func() {}
	}
	ctx, s.freed = context.WithCancel(ctx)
	return ctx, true, s.freed
}

func (s *slots) take(kind run.Kind) (release func()) {
	if kind == run.Probe {
		s.probes <- struct{}{}
		return func() { <-s.probes }
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken--
		s.freed()
	}
}

func (s *slots) busy() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}
