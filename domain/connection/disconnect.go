package connection

import "github.com/toolcrib/toolcrib/domain/event"

// SignedOut ends the session and keeps the settings.
type SignedOut struct {
	Name string `json:"name"`
}

// Removed ends a connection. Servers that point at it give no tools from then on.
type Removed struct {
	Name string `json:"name"`
}

func (SignedOut) Type() string { return "connection.disconnected" }
func (Removed) Type() string   { return "connection.removed" }

func (SignedOut) apply(c *Connection) {
	*c = Connection{Settings: c.Settings, State: Disconnected, Issuer: c.Issuer, Version: c.Version}
}

func (Removed) apply(c *Connection) { *c = Connection{Version: c.Version} }

// Disconnect drops a connection's tokens, until the next login.
type Disconnect struct {
	Name string `json:"name"`
}

// Remove ends a connection.
type Remove struct {
	Name string `json:"name"`
}

func (Disconnect) CommandType() string { return "connection.disconnect" }
func (Remove) CommandType() string     { return "connection.remove" }

// Decide disconnects the connection, and ends any sign-in that is under way.
func (d Disconnect) Decide(c *Connection) ([]event.Event, error) {
	switch {
	case !c.Exists():
		return nil, NoSuch(d.Name)
	case c.State == Disconnected && c.Login.Key == "":
		return nil, nil
	}
	return []event.Event{SignedOut(d)}, nil
}

// Decide removes the connection.
func (r Remove) Decide(c *Connection) ([]event.Event, error) {
	if !c.Exists() {
		return nil, NoSuch(r.Name)
	}
	return []event.Event{Removed(r)}, nil
}
