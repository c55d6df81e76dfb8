package node

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolcrib/toolcrib/handlers/commands"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/eventlog/kafkalog"
	"github.com/toolcrib/toolcrib/infra/kafka"
	"github.com/toolcrib/toolcrib/infra/locker"
	"github.com/toolcrib/toolcrib/infra/topics"
)

// remote is a log that lies elsewhere.
type remote struct {
	kafka *kafka.Address
}

func parseRemote(config BackendConfig) (r remote, err error) {
	if !strings.HasPrefix(config.Log, kafka.Scheme) || config.Topics != "" {
		return r, errors.New("--log takes kafka://HOST:PORT")
	}
	r.kafka, err = kafka.Parse(config.Log)
	return r, err
}

func (r remote) String() string { return r.kafka.String() }

type joining struct {
	store     *eventlog.Store
	indexPath string
	master    []byte
	logger    zerolog.Logger
	unlock    func(context.Context, locker.Shelf) (*locker.Locker, error)
}

func (r remote) open(ctx context.Context, j joining) (eventlog.Backend, error) {
	return kafkalog.Open(ctx, kafkalog.Config{Address: r.kafka, Store: j.store, IndexPath: j.indexPath, MasterKey: j.master, Unlock: j.unlock, Logger: j.logger})
}

func (r remote) openTopics(n *Node, h *commands.Config) {
	shared := topics.Open(topics.Config{Address: r.kafka, Group: "nodes", Partitions: 4, Retention: 7 * 24 * time.Hour, Logger: h.Logger})
	n.OnClose(shared.Close)
	heartbeats := topics.Open(topics.Config{Address: r.kafka, Partitions: 1, Retention: 10 * time.Minute, Logger: h.Logger})
	n.OnClose(heartbeats.Close)
	h.Topics, h.Heartbeats = shared, heartbeats
}
