package tree

import (
	"golang.org/x/mod/sumdb/tlog"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Verified is the result of a verification that found nothing wrong.
type Verified struct {
	Events     int64  `json:"events"`
	Root       string `json:"root"`
	Checkpoint int64  `json:"checkpoint" doc:"How many of the events the checkpoint vouches for."`
}

// Verifier computes a tree afresh from events, and holds it against a checkpoint and a node's own tree.
type Verifier struct {
	// Checkpoint and Stored may be zero. Leaves is needed with Stored.
	Checkpoint, Stored tlog.Tree
	Leaves             Leaves

	tree Tree
}

// Check takes the next event.
func (v *Verifier) Check(r *event.Record) error {
	if r.Position != v.tree.Size+1 {
		return refuse.Conflict("event %d is missing or out of order: event %d stands in its place", v.tree.Size+1, r.Position)
	}
	if leaf := v.tree.Add(r); r.Position <= v.Stored.N {
		if same, err := v.Leaves.Has(r.Position, leaf); err != nil {
			return err
		} else if !same {
			return refuse.Conflict("event %d is not as it was written: it was edited or moved; compare it with a backup", r.Position)
		}
	}
	switch {
	case r.Position == v.Checkpoint.N && v.tree.Head() != v.Checkpoint:
		return refuse.Conflict("the events up to %d are not those that the checkpoint signed: one was edited, dropped or moved; an earlier checkpoint narrows it down", r.Position)
	case r.Position == v.Stored.N && v.tree.Head() != v.Stored:
		return refuse.Conflict("the events up to %d are not as they were written: compare them with a backup", r.Position)
	}
	return nil
}

// Result ends the verification.
func (v *Verifier) Result() (Verified, error) {
	switch head := v.tree.Head(); {
	case head.N < v.Checkpoint.N:
		return Verified{}, refuse.Conflict("the log is shorter than the checkpoint: it ends at event %d, and once had %d", head.N, v.Checkpoint.N)
	case head.N < v.Stored.N:
		return Verified{}, refuse.Conflict("events were dropped: the log ends at event %d, and once had %d", head.N, v.Stored.N)
	default:
		return Verified{Events: head.N, Root: head.Hash.String(), Checkpoint: v.Checkpoint.N}, nil
	}
}

// Leaf returns the bytes that were hashed for the last event, until the next.
func (v *Verifier) Leaf() []byte { return v.tree.leaf[1:] }
