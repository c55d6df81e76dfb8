// Package event defines what the log holds: events, and the commits that carry them.
package event

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Event is a fact. Its type names it on the log for ever.
type Event interface {
	Type() string
}

// State is what a stream's events add up to.
type State interface {
	Evolve(e Event, at time.Time)
}

// Version is the version of every event type. A type that changes shape will need its own.
const Version = 1

var decoders = map[string]func([]byte) (Event, error){}

// Register makes events of type E readable. Each package registers its own at start-up.
func Register[E Event]() {
	var zero E
	decoders[zero.Type()] = func(data []byte) (Event, error) {
		var e E
		err := json.Unmarshal(data, &e)
		return e, err
	}
}

// Types lists the registered event types in order.
func Types() []string { return slices.Sorted(maps.Keys(decoders)) }

// Record is one event as it stands on the log.
type Record struct {
	Position int64           `json:"position"`
	Time     time.Time       `json:"time"`
	Type     string          `json:"type"`
	Version  int             `json:"version"`
	Stream   string          `json:"stream"`
	Actor    string          `json:"actor"`
	Command  string          `json:"command"`
	Data     json.RawMessage `json:"data"`
}

// Readable fails for an event that only a later version of toolcrib understands.
func (r *Record) Readable() error {
	if r.Version == Version && decoders[r.Type] != nil {
		return nil
	}
	return fmt.Errorf("event %d (%.60q, version %d) was written by a newer toolcrib: upgrade this one",
		r.Position, r.Type, r.Version)
}

// Decode returns the record's event as a value of its registered type.
func (r *Record) Decode() (Event, error) {
	if err := r.Readable(); err != nil {
		return nil, err
	}
	e, err := decoders[r.Type](r.Data)
	if err != nil {
		return nil, fmt.Errorf("event %d (%s) is damaged: %w", r.Position, r.Type, err)
	}
	return e, nil
}
