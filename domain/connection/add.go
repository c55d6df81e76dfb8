package connection

import (
	"reflect"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Added adds a connection, which nobody has signed in to.
type Added struct{ Settings }

// Changed replaces the settings. The session was got under the old ones, so it ends.
type Changed struct{ Settings }

func (Added) Type() string   { return "connection.added" }
func (Changed) Type() string { return "connection.changed" }

func (e Added) apply(c *Connection) {
	*c = Connection{Settings: e.Settings, State: NeedsLogin, Reason: "nobody has signed in yet", Version: c.Version}
	if c.ServiceAccount() {
		c.State, c.Reason = Connected, ""
	}
}

func (e Changed) apply(c *Connection) { Added(e).apply(c) }

func (c *Connection) sameSettings(other *Connection) bool {
	return reflect.DeepEqual(c.Settings, other.Settings)
}

// Add adds a connection.
type Add struct{ Settings }

// Change replaces a connection's settings.
type Change struct{ Settings }

func (Add) CommandType() string    { return "connection.add" }
func (Change) CommandType() string { return "connection.change" }

// Decide adds the connection unless its name is taken.
func (a Add) Decide(c *Connection) ([]event.Event, error) {
	if c.Exists() {
		return nil, refuse.Conflict("the connection %q already exists: sign in again with 'toolcrib connection login', or choose another name", a.Name)
	}
	return []event.Event{Added(a)}, nil
}

// Decide replaces the settings, unless nothing differs.
func (a Change) Decide(c *Connection) ([]event.Event, error) {
	switch {
	case !c.Exists():
		return nil, NoSuch(a.Name)
	case reflect.DeepEqual(c.Settings, a.Settings):
		return nil, nil
	}
	return []event.Event{Changed(a)}, nil
}
