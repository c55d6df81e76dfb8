// Package eventtest lets a test of the domain read: given these events, when this command, then these events.
package eventtest

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Now is when every given event happened.
var Now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Given returns the state that the events add up to, after they have been through a commit.
func Given[S any, State interface {
	*S
	event.State
}](t *testing.T, events ...event.Event) State {
	t.Helper()
	commit, state := event.Commit{Time: Now}, State(new(S))
	for _, e := range events {
		if err := commit.Add(e); err != nil {
			t.Fatal(err)
		}
	}
	if err := commit.Evolve(state); err != nil {
		t.Fatal(err)
	}
	return state
}

// Decision is what a command came to.
type Decision struct {
	events []event.Event
	err    error
}

// When takes the results of a Decide.
func When(events []event.Event, err error) Decision { return Decision{events, err} }

// Then expects exactly these events.
func (d Decision) Then(t *testing.T, want ...event.Event) {
	t.Helper()
	if d.err != nil || !reflect.DeepEqual(d.events, want) {
		t.Errorf("got %s (error: %v)\nwant %s", show(d.events), d.err, show(want))
	}
}

// Refused expects no event, and a refusal of a kind that says the words.
func (d Decision) Refused(t *testing.T, kind refuse.Kind, words string) {
	t.Helper()
	if len(d.events) > 0 || refuse.KindOf(d.err) != kind || !strings.Contains(d.err.Error(), words) {
		t.Errorf("got %s (error: %v)\nwant a refusal of the kind %s that says %q", show(d.events), d.err, kind, words)
	}
}

func show(events []event.Event) string {
	var text strings.Builder
	for _, e := range events {
		data, _ := json.Marshal(e) // events are plain data
		text.WriteString("\n\t" + e.Type() + " " + string(data))
	}
	return text.String()
}
