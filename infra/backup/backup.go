// Package backup writes a node's log and locker to one stream, and reads them back.
//
// A backup holds commits and sealed items rather than files, so it is the same whatever the back
// end, and has no trace of what was erased. It holds neither the master key nor the read models.
package backup

import (
	"context"
	"encoding/gob"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/toolcrib/toolcrib/domain/connection"
	"github.com/toolcrib/toolcrib/domain/credential"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/locker"
)

// A backup is the heading, then a Zstandard stream of parts in gob.
const (
	magic   = "toolcrib backup "
	heading = magic + "1\n"
)

// Part is one piece of a backup. The first has the proof alone.
type Part struct {
	Proof   *locker.Item
	Commits []*event.Commit
	Items   []locker.Item

	// The last part says that the backup is whole, or else why it is not.
	Whole   bool
	Failure string
}

// Write writes all that was acknowledged before the call, while the node goes on serving.
func Write(ctx context.Context, w io.Writer, log *eventlog.Log, l *locker.Locker) error {
	if _, err := io.WriteString(w, heading); err != nil {
		return err
	}
	packed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	s := source{log: log, locker: l, out: gob.NewEncoder(packed)}
	last := Part{Whole: true}
	if err = s.write(ctx); err != nil {
		last = Part{Failure: err.Error()}
	}
	return errors.Join(err, s.out.Encode(last), packed.Close())
}

type source struct {
	log    *eventlog.Log
	locker *locker.Locker
	out    *gob.Encoder
	cursor int64
}

// write copies the log before the locker: a value is stored before the event that names it.
func (s *source) write(ctx context.Context) error {
	proof, err := s.locker.Proof(ctx)
	if err != nil {
		return err
	}
	if err := s.out.Encode(Part{Proof: &proof}); err != nil {
		return err
	}
	credentials, err := s.logAndCredentials(ctx)
	if err != nil {
		return err
	}
	for _, items := range credentials {
		// Content is not checked: it cannot be stored again, so damage would stop every backup until it expired.
		if err := s.locker.Check(items); err != nil {
			return err
		}
		if err := s.out.Encode(Part{Items: items}); err != nil {
			return err
		}
	}
	for items, err := range s.locker.Sealed(ctx, event.Content) {
		if err == nil {
			err = s.out.Encode(Part{Items: items})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// logAndCredentials writes the log, and returns the credentials that go with its end. One that is
// replaced is erased at once, so if that happens while they are read, the log must go on past it.
func (s *source) logAndCredentials(ctx context.Context) (credentials [][]locker.Item, err error) {
	for {
		if err := s.toHead(ctx, &s.cursor, func(commits []*event.Commit) error { return s.out.Encode(Part{Commits: commits}) }); err != nil {
			return nil, err
		}
		credentials = nil
		for items, err := range s.locker.Sealed(ctx, event.Credential) {
			if err != nil {
				return nil, err
			}
			credentials = append(credentials, items)
		}
		replaced := false
		err := s.toHead(ctx, new(s.cursor), func(commits []*event.Commit) error {
			for _, c := range commits {
				kind, _ := c.Subject()
				replaced = replaced || kind == credential.SecretKind || kind == connection.Kind
			}
			return nil
		})
		if err != nil || !replaced {
			return credentials, err
		}
	}
}

// toHead visits the commits after a cursor, and moves it.
func (s *source) toHead(ctx context.Context, cursor *int64, visit func([]*event.Commit) error) error {
	if err := s.log.Sync(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		commits, next, err := s.log.Since(*cursor)
		if err != nil || len(commits) == 0 {
			return err
		}
		if err := visit(commits); err != nil {
			return err
		}
		*cursor = next
	}
	return ctx.Err()
}
