package eventlog

import (
	"fmt"
	"math"
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
)

// A page of commits ends at whichever of these it reaches first.
const (
	pageCommits = 1000
	pageBytes   = 4 << 20
)

const selectCommits = `SELECT seq, tenant, last, count, stream, expected, version, id, nonce, actor, time, crc, body FROM commits `

// Stream returns all of a stream's commits, oldest first.
func (s *Store) Stream(tenant, stream string) ([]*event.Commit, error) {
	return s.StreamAfter(tenant, stream, 0)
}

// StreamAfter returns those that came after the stream had a version.
func (s *Store) StreamAfter(tenant, stream string, version int64) ([]*event.Commit, error) {
	commits, _, err := s.read(math.MaxInt, selectCommits+`WHERE tenant = ? AND stream = ? AND version > ? ORDER BY version`, tenant, stream, version)
	before := event.Commit{Version: version}
	for _, c := range commits {
		if c.Expected != before.Version || c.Position <= before.Position {
			return nil, s.damaged(fmt.Sprintf("in the tenant %s, the stream %s is broken before event %d", tenant, stream, c.Position))
		}
		before = *c
	}
	return commits, err
}

// WithID returns the commit that has an id within a stream, or nil.
func (s *Store) WithID(tenant, stream, id string) (*event.Commit, error) {
	commits, _, err := s.read(pageBytes, selectCommits+`WHERE tenant = ? AND stream = ? AND id = ?`, tenant, stream, id)
	if len(commits) == 0 {
		return nil, err
	}
	return commits[0], err
}

// After returns the next page of a tenant's commits: those with events past a position.
// The first may begin at or before it. No commits means that the head is reached.
func (s *Store) After(tenant string, position int64) ([]*event.Commit, error) {
	commits, _, err := s.read(pageBytes, selectCommits+`WHERE tenant = ? AND last > ? ORDER BY last LIMIT ?`, tenant, position, pageCommits)
	return commits, err
}

// At returns the commit that holds a position.
func (s *Store) At(tenant string, position int64) (*event.Commit, error) {
	commits, _, err := s.read(pageBytes, selectCommits+`WHERE tenant = ? AND last >= ? ORDER BY last LIMIT 1`, tenant, position)
	if err != nil {
		return nil, err
	}
	if len(commits) == 0 || commits[0].Position > position {
		return nil, s.missing(tenant, position)
	}
	return commits[0], nil
}

// Since returns the next page of all tenants' commits, and the cursor to go on from. The first cursor is 0.
func (s *Store) Since(cursor int64) ([]*event.Commit, int64, error) {
	return s.between(cursor, math.MaxInt64, pageCommits, pageBytes)
}

func (s *Store) between(after, through int64, limit, maxBytes int) ([]*event.Commit, int64, error) {
	commits, last, err := s.read(maxBytes, selectCommits+`WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?`, after, through, limit)
	if len(commits) > 0 && last-after != int64(len(commits)) {
		return nil, after, s.damaged(fmt.Sprintf("rows are missing between %d and %d", after, last))
	}
	return commits, max(after, last), err
}

// Version returns a stream's version, which is 0 if it has no commits.
func (s *Store) Version(tenant, stream string) (version int64, err error) {
	err = s.db.Readers.QueryRow(`SELECT coalesce(max(version), 0) FROM commits WHERE tenant = ? AND stream = ?`, tenant, stream).Scan(&version)
	return version, s.failure(err)
}

// Head returns the position of a tenant's newest event.
func (s *Store) Head(tenant string) (position int64, err error) {
	err = s.db.Readers.QueryRow(`SELECT coalesce(max(last), 0) FROM commits WHERE tenant = ?`, tenant).Scan(&position)
	return position, s.failure(err)
}

// checkNewest refuses a damaged log at start-up, if it is small or the damage is recent.
func (s *Store) checkNewest() error {
	newest, err := s.newest()
	if err == nil {
		_, _, err = s.Since(max(0, newest-pageCommits))
	}
	return err
}

func (s *Store) nonceAt(seq int64) (nonce string, err error) {
	err = s.db.Readers.QueryRow(`SELECT coalesce((SELECT nonce FROM commits WHERE seq = ?), '')`, seq).Scan(&nonce)
	return nonce, s.failure(err)
}

func (s *Store) read(maxBytes int, query string, args ...any) (commits []*event.Commit, seq int64, err error) {
	rows, err := s.db.Readers.Query(query, args...)
	if err != nil {
		return nil, 0, s.failure(err)
	}
	defer rows.Close()
	for size := 0; size < maxBytes && rows.Next(); {
		var c event.Commit
		var last, micros int64
		var crc uint32
		err := rows.Scan(&seq, &c.Tenant, &last, &c.Count, &c.Stream, &c.Expected, &c.Version, &c.ID, &c.Nonce, &c.Actor, &micros, &crc, &c.Body)
		if err != nil {
			return nil, 0, s.damaged(err.Error())
		}
		c.Position, c.Time = last-int64(c.Count)+1, time.UnixMicro(micros).UTC()
		if checksum(&c, c.Position) != crc {
			return nil, 0, s.damaged(fmt.Sprintf("event %d of the tenant %s is not as it was written", c.Position, c.Tenant))
		}
		commits, size = append(commits, &c), size+len(c.Body)
	}
	return commits, seq, s.failure(rows.Err())
}
