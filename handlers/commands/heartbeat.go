package commands

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/projections/active"
	"github.com/toolcrib/toolcrib/projections/runs"
)

// heartbeatTopic is short-lived: heartbeats are no events, and only a lost lease is recorded.
const heartbeatTopic = "heartbeats"

// heartbeat says that an attempt is alive, or else that a runner is asking for work.
type heartbeat struct {
	Tenant  string `json:"tenant"` // empty for a managed runner
	Attempt string `json:"attempt,omitempty"`
	Runner  Runner `json:"runner,omitzero"`
}

// Runner is one that has lately asked for work.
type Runner struct {
	Name string      `json:"name"`
	Host string      `json:"host"`
	Pool access.Pool `json:"pool"`
	Seen time.Time   `json:"seen"`
}

// runnerMemory is how long a runner that has stopped asking is still listed.
const runnerMemory = time.Minute

// presence is what this node has heard.
type presence struct {
	mu      sync.Mutex
	silence map[runs.Place]int // for each live attempt, the checks since it was heard
	runners map[heartbeat]time.Time
}

// Heartbeat renews an attempt's lease. It returns as soon as the orders differ from those
// that the runner knows, or else when wait ends or a third of the lease has passed.
func (h *Handlers) Heartbeat(wait context.Context, caller access.Caller, attempt string, known run.Orders) (orders run.Orders, err error) {
	s, err := h.runOf(caller, attempt)
	if err != nil {
		return orders, err
	}
	if _, err := s.Held(attempt, caller.Actor()); err != nil {
		return orders, err
	}
	h.announce(heartbeat{Tenant: s.Tenant, Attempt: attempt})
	wait, cancel := context.WithTimeout(wait, h.Lease/3)
	defer cancel()
	err = h.Log.Await(wait, func() (bool, error) {
		now, err := runs.Get(h.Log.Views, s.Tenant, s.Spec.ID)
		if err != nil {
			return false, err
		}
		if _, err := now.Held(attempt, caller.Actor()); err != nil {
			return false, err
		}
		orders.Cancel = now.Cancelling
		orders.Revoked, err = active.Revoked(h.Log.Views, s.Tenant, s.Spec.Servers)
		return orders.Cancel != known.Cancel || !slices.Equal(orders.Revoked, known.Revoked), err
	}, ordersTopics(s)...)
	return orders, err
}

func ordersTopics(s *runs.Snapshot) []eventlog.Topic {
	topics := []eventlog.Topic{{Tenant: s.Tenant, Stream: run.Stream(s.Spec.ID)}}
	for _, ref := range s.Spec.Servers {
		topics = append(topics, eventlog.Topic{Tenant: s.Tenant, Stream: registry.ServerStream(ref.Name)})
	}
	return topics
}

// announce tells every node. One that is lost is made up for by the next.
func (h *Handlers) announce(beat heartbeat) {
	h.note(beat)
	payload, err := json.Marshal(beat)
	if err == nil {
		err = h.Heartbeats.Publish(heartbeatTopic, message.NewMessage(watermill.NewUUID(), payload))
	}
	if err != nil {
		h.Logger.Warn().Err(err).Msg("a heartbeat did not reach the other nodes")
	}
}

func (h *Handlers) hear(beats <-chan *message.Message) {
	for m := range beats {
		var beat heartbeat
		if json.Unmarshal(m.Payload, &beat) == nil {
			h.note(beat)
		}
		m.Ack()
	}
}

func (h *Handlers) note(beat heartbeat) {
	p, now := &h.presence, h.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if beat.Attempt != "" {
		delete(p.silence, runs.Place{Tenant: beat.Tenant, ID: beat.Attempt})
		return
	}
	if _, known := p.runners[beat]; !known {
		maps.DeleteFunc(p.runners, func(_ heartbeat, seen time.Time) bool { return now.Sub(seen) > runnerMemory })
	}
	if p.runners == nil {
		p.runners = map[heartbeat]time.Time{}
	}
	p.runners[beat] = now
}

// Runners lists the runners that serve a tenant.
func (h *Handlers) Runners(tenant string) []Runner {
	h.presence.mu.Lock()
	defer h.presence.mu.Unlock()
	all := []Runner{}
	for beat, seen := range h.presence.runners {
		if (beat.Tenant == tenant || beat.Tenant == "") && h.Now().Sub(seen) <= runnerMemory {
			beat.Runner.Seen = seen.UTC()
			all = append(all, beat.Runner)
		}
	}
	slices.SortFunc(all, func(a, b Runner) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Host, b.Host)) })
	return all
}
