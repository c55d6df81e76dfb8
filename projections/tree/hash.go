package tree

import (
	"crypto/sha256"
	"strconv"
	"time"

	"github.com/segmentio/encoding/json"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolcrib/toolcrib/domain/event"
)

// Tree is as much of a Merkle tree as it takes to extend it: the roots of its whole subtrees, largest first.
type Tree struct {
	Size  int64       `json:"size"`
	Peaks []tlog.Hash `json:"peaks"`

	leaf []byte
	// The part of a leaf that a commit's events share, and an event that has it.
	shared []byte
	like   event.Record
}

// Add appends an event, and returns the hash of its leaf.
//
// The leaf is the event's line in `audit log --json`, less its line end and anything after
// the data, which has the bytes that its writer encoded. Checkpoints depend on that for ever.
func (t *Tree) Add(r *event.Record) tlog.Hash {
	if like := &t.like; t.shared == nil || !r.Time.Equal(like.Time) || r.Type != like.Type || r.Version != like.Version ||
		r.Stream != like.Stream || r.Actor != like.Actor || r.Command != like.Command {
		b := r.Time.UTC().AppendFormat(append(t.shared[:0], `,"time":"`...), time.RFC3339Nano)
		b = json.AppendEscape(append(b, `","type":`...), r.Type, 0)
		b = strconv.AppendInt(append(b, `,"version":`...), int64(r.Version), 10)
		b = json.AppendEscape(append(b, `,"stream":`...), r.Stream, 0)
		b = json.AppendEscape(append(b, `,"actor":`...), r.Actor, 0)
		b = json.AppendEscape(append(b, `,"command":`...), r.Command, 0)
		t.shared, t.like = append(b, `,"data":`...), *r
	}
	t.leaf = strconv.AppendInt(append(t.leaf[:0], "\x00{\"position\":"...), r.Position, 10) // a zero marks a leaf, as in tlog.RecordHash
	t.leaf = append(append(append(t.leaf, t.shared...), r.Data...), '}')
	leaf := tlog.Hash(sha256.Sum256(t.leaf))

	peak := leaf
	for n := t.Size; n&1 == 1; n >>= 1 {
		last := len(t.Peaks) - 1
		peak, t.Peaks = tlog.NodeHash(t.Peaks[last], peak), t.Peaks[:last]
	}
	t.Size, t.Peaks = t.Size+1, append(t.Peaks, peak)
	return leaf
}

// Head returns the size and the root, as RFC 6962 defines it.
func (t *Tree) Head() tlog.Tree {
	if len(t.Peaks) == 0 {
		return tlog.Tree{Hash: sha256.Sum256(nil)}
	}
	root := t.Peaks[len(t.Peaks)-1]
	for i := len(t.Peaks) - 2; i >= 0; i-- {
		root = tlog.NodeHash(t.Peaks[i], root)
	}
	return tlog.Tree{N: t.Size, Hash: root}
}
