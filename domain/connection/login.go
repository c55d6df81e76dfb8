package connection

import (
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// LoginWindow is how long a person has to sign in.
const LoginWindow = 15 * time.Minute

// DefaultRedirect has a fixed port, since many providers want the exact address registered.
const DefaultRedirect = "http://127.0.0.1:7642/callback"

// Login is a sign-in that is under way. What it takes to finish it lies in the locker, so any node can.
type Login struct {
	Key      string    `json:"key"`
	Deadline time.Time `json:"deadline"`
}

// BeginLogin asks for a sign-in.
type BeginLogin struct {
	RedirectURL string   `json:"redirect_url,omitempty" doc:"Where the browser returns. Without it the device flow is used."`
	Scopes      []string `json:"scopes,omitempty" doc:"To request as well."`
}

// Prompt tells a person how to sign in. A service account needs nobody: it is then connected, and URL is empty.
type Prompt struct {
	URL      string    `json:"url,omitempty"`
	UserCode string    `json:"user_code,omitempty" doc:"Device flow: what to type on that page."`
	Interval int       `json:"interval,omitempty" doc:"Device flow: the seconds to wait between tries at finishing."`
	State    string    `json:"state,omitempty" doc:"Names this sign-in. It comes back in the redirect."`
	Deadline time.Time `json:"deadline,omitzero"`
}

// FinishLogin completes the sign-in that its state names.
type FinishLogin struct {
	Query string `json:"query" doc:"The query of the address that the browser came back to. For the device flow, only state=STATE."`
}

// Progress is the answer to FinishLogin.
type Progress struct {
	Name     string `json:"name"`
	Done     bool   `json:"done" doc:"False while a device code waits for the person."`
	SlowDown bool   `json:"slow_down,omitempty" doc:"Wait five seconds longer between tries."`
	// Lapses says when the connection will need a person again, if the provider gave no refresh token.
	Lapses time.Time `json:"lapses,omitzero"`
}

// LoginStarted begins a sign-in, in place of any earlier one. The session stays until it succeeds.
type LoginStarted struct {
	Name string `json:"name"`
	Login
}

// SignedIn gives the connection a session of a new grant.
type SignedIn struct {
	Name    string   `json:"name"`
	Issuer  string   `json:"issuer,omitempty"`
	Scopes  []string `json:"scopes,omitempty"`
	Session Session  `json:"session"`
}

func (LoginStarted) Type() string { return "connection.login_started" }
func (SignedIn) Type() string     { return "connection.signed_in" }

func (e LoginStarted) apply(c *Connection) { c.Login = e.Login }

func (e SignedIn) apply(c *Connection) {
	*c = Connection{Settings: c.Settings, State: Connected, Issuer: e.Issuer, Granted: e.Scopes, Version: c.Version}
	c.hold(e.Session)
}

// Pending returns the locker key of the sign-in that is under way.
func (c *Connection) Pending(now time.Time) (string, error) {
	if c.Login.Key == "" || now.After(c.Login.Deadline) {
		return "", ErrStaleLogin
	}
	return c.Login.Key, nil
}

// ErrStaleLogin refuses the answer to a sign-in that is not the one under way.
var ErrStaleLogin = refuse.Conflict("this sign-in is over, has timed out or was replaced by a later one: run 'toolcrib connection login' again")

// Decide begins the sign-in, if the connection still has the settings that it was prepared under.
func (e LoginStarted) Decide(c, before *Connection) ([]event.Event, error) {
	if !c.sameSettings(before) {
		return nil, ErrStaleLogin
	}
	return []event.Event{e}, nil
}

// Decide accepts the session, unless the sign-in was ended or replaced while the provider answered.
func (e SignedIn) Decide(c, before *Connection) ([]event.Event, error) {
	if !c.sameSettings(before) || c.Login.Key != before.Login.Key {
		return nil, ErrStaleLogin
	}
	return []event.Event{e}, nil
}
