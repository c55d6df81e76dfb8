package kafkalog

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/kafka"
	"github.com/toolcrib/toolcrib/infra/locker"
)

// founding is the first record of partition 0. Nodes may race to write it, and the first wins.
// Its id is also in each node's store and in the locker, so that none is taken for another's.
type founding struct {
	Format           int    `json:"format"`
	ID               string `json:"id"`
	Partitions       int    `json:"partitions"`
	LockerPartitions int    `json:"locker_partitions"`
	// Founder tells whether a node has the master key that the founder had.
	Founder string `json:"founder"`
}

const (
	format      = 1
	foundingKey = "founding"
	// idName is the name of the log's id, among the store's marks and the locker's keys.
	idName = "log"
)

func (l *Log) join(ctx context.Context) (err error) {
	known, err := l.config.Store.Mark(idName)
	if err != nil {
		return err
	}
	l.Shelf = &Shelf{topic: l.config.Address.Topic("locker")}
	if known == "" {
		if err := l.found(ctx); err != nil {
			return err
		}
	} else if _, err := l.topic.Layout(ctx); errors.Is(err, kafka.ErrNoTopic) {
		return l.replaced()
	}
	l.founding, err = l.readFounding(ctx)
	if known != "" && (errors.Is(err, kafka.ErrLost) || err == nil && known != l.founding.ID) {
		return l.replaced()
	}
	if err != nil {
		return err
	}
	if err := l.checkTopics(ctx); err != nil {
		return err
	}
	if err := l.openLocker(ctx); err != nil {
		return err
	}
	if l.signer, err = newSigner(l.Locker.Seed()); err != nil {
		return err
	}
	return l.follow()
}

func (l *Log) fingerprint() string {
	return hex.EncodeToString(signer(l.config.MasterKey).mac(&kafka.Record{Key: []byte(l.founding.ID)}))
}

func (l *Log) replaced() error {
	return fmt.Errorf("the topic %s at %s is not the log that this node has a copy of. If it was deleted, this copy may be the only one left: "+
		"keep the home. To join another log, use an empty home", l.topic.Name, l.config.Address)
}

// found creates the topics and writes the founding record, as far as nobody has.
func (l *Log) found(ctx context.Context) error {
	log, err := l.topic.Ensure(ctx, 1, logSettings)
	if err != nil {
		return err
	}
	ends, err := l.topic.Ends(ctx, 1)
	if err != nil || ends[0] > 0 {
		return err
	}
	shelf, err := l.Shelf.topic.Ensure(ctx, lockerPartitions, lockerSettings)
	if err != nil {
		return err
	}
	l.founding = founding{Format: format, ID: rand.Text(), Partitions: log.Partitions, LockerPartitions: shelf.Partitions}
	if err := l.checkTopics(ctx); err != nil {
		return err
	}
	l.founding.Founder = l.fingerprint()
	value, err := json.Marshal(l.founding)
	if err == nil {
		_, err = l.topic.Write(ctx, 0, kafka.Record{Key: []byte(foundingKey), Value: value})
	}
	return err
}

func (l *Log) readFounding(ctx context.Context) (f founding, err error) {
	r, err := l.topic.At(ctx, 0, 0)
	switch {
	case errors.Is(err, kafka.ErrNoRecord) || err == nil && string(r.Key) != foundingKey:
		return f, fmt.Errorf("the topic %s does not begin as a log does (%w): restore it, or choose another prefix", l.topic.Name, kafka.ErrLost)
	case err != nil:
		return f, err
	case json.Unmarshal(r.Value, &f) != nil || f.Format != format:
		return f, fmt.Errorf("the topic %s: %w", l.topic.Name, errNewer)
	}
	return f, nil
}

func placeMark(partition int, at kafka.Place) eventlog.Mark {
	return eventlog.Mark{Name: fmt.Sprint("partition ", partition), Value: fmt.Sprint(at.Next, at.Last)}
}

func (l *Log) follow() error {
	from := map[int]kafka.Place{}
	for partition := range l.founding.Partitions {
		var at kafka.Place
		mark, err := l.config.Store.Mark(placeMark(partition, at).Name)
		if err == nil && mark != "" {
			_, err = fmt.Sscan(mark, &at.Next, &at.Last)
		}
		if err != nil {
			return err
		}
		from[partition] = at
	}
	if err := l.config.Store.Offer(nil, eventlog.Mark{Name: idName, Value: l.founding.ID}); err != nil {
		return err
	}
	l.written = make([]atomic.Int64, l.founding.Partitions)
	l.follower = l.topic.Follow(context.Background(), kafka.Reading{Kind: kafka.Whole, From: from, Take: l.take, Logger: l.config.Logger})
	return nil
}

// openLocker checks that the locker is this log's. No node writes to the log, but for a founding
// record, before the locker has the log's id.
func (l *Log) openLocker(ctx context.Context) error {
	ends, err := l.topic.Ends(ctx, l.founding.Partitions)
	if err != nil {
		return err
	}
	if err := l.Shelf.open(ctx, l.config, l.founding.LockerPartitions); err != nil {
		return err
	}
	item, err := l.Shelf.Get(ctx, idName)
	fresh := errors.Is(err, locker.ErrMissing)
	if fresh {
		err = l.mayStartLocker(ctx, ends)
	} else if err == nil && string(item.Sealed) != l.founding.ID {
		err = fmt.Errorf("the topic %s is the locker of another log, so %s was deleted and made again: restore it, or choose another prefix",
			l.Shelf.topic.Name, l.topic.Name)
	}
	if err != nil {
		return err
	}
	if l.Locker, err = l.config.Unlock(ctx, l.Shelf); err != nil || !fresh {
		return err
	}
	return l.Shelf.Put(ctx, []locker.Item{{Key: idName, Sealed: []byte(l.founding.ID)}})
}

func (l *Log) mayStartLocker(ctx context.Context, ends []int64) error {
	for partition, end := range ends {
		if end == 0 {
			continue
		}
		last, err := l.topic.At(ctx, partition, end-1)
		if err != nil {
			return err
		}
		if string(last.Key) != foundingKey {
			return fmt.Errorf("the topic %s was deleted and made again, and the log points into it: restore it", l.Shelf.topic.Name)
		}
	}
	if l.founding.Founder != l.fingerprint() {
		return locker.ErrWrongKey
	}
	return nil
}
