package eventlog

import (
	"context"
	"database/sql"
	"time"
)

// retryFeeding is the pause after a failure, which may pass: a full disk does.
const retryFeeding = time.Second

func (l *Log) feed(ctx context.Context) {
	defer close(l.stopped)
	for ctx.Err() == nil {
		moved, err := l.step()
		var retry <-chan time.Time
		if err != nil {
			retry = time.After(retryFeeding)
		} else if moved {
			continue
		}
		select {
		case <-l.grew:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// step takes one page of commits into the read models.
func (l *Log) step() (moved bool, err error) {
	l.feeding.Lock()
	defer l.feeding.Unlock()
	commits, seq, err := l.Since(l.applied)
	if err == nil && len(commits) == 0 {
		return false, nil
	}
	if err == nil {
		err = l.views.db.Write(func(tx *sql.Tx) error { return l.views.apply(tx, commits, seq) })
	}
	l.mu.Lock()
	if l.stuck = err; err == nil {
		l.applied = seq
	}
	close(l.moved)
	l.moved = make(chan struct{})
	l.mu.Unlock()
	if err == nil {
		l.watches.wake(commits)
	}
	return err == nil, err
}

// Progress is how far a replay has got.
type Progress struct {
	Events int64   `json:"events"`
	Done   float64 `json:"done" doc:"From 0 to 1. It is 1 once the new read models are in use."`
}

// Replay rebuilds every read model from the log. It is one transaction, so queries get the old
// answers until it ends, and a replay that fails or is given up changes nothing.
func (l *Log) Replay(ctx context.Context, report func(Progress)) error {
	l.feeding.Lock()
	defer l.feeding.Unlock()
	var progress Progress
	err := l.views.db.Write(func(tx *sql.Tx) error {
		if err := l.views.reset(tx); err != nil {
			return err
		}
		for seq := int64(0); ctx.Err() == nil; {
			commits, next, err := l.between(seq, l.applied)
			if err != nil || len(commits) == 0 {
				return err
			}
			if err := l.views.apply(tx, commits, next); err != nil {
				return err
			}
			for _, c := range commits {
				progress.Events += int64(c.Count)
			}
			seq, progress.Done = next, float64(next)/float64(l.applied+1)
			report(progress)
		}
		return ctx.Err()
	})
	if err == nil {
		report(Progress{Events: progress.Events, Done: 1})
	}
	return err
}
