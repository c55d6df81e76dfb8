package connection

import "time"

// Token is an access token on its way to a runner. Its times are relative, since clocks differ.
type Token struct {
	Value     string `json:"value"`
	Serial    int64  `json:"serial"`
	RenewIn   int64  `json:"renew_in_ms,omitempty" doc:"When to ask for the next one. Absent if there will be none."`
	ExpiresIn int64  `json:"expires_in_ms,omitempty"`
}

// Token describes the session's access token, whose value is given. While the provider hangs or is
// being left alone, there is no use in asking again.
func (c *Connection) Token(value string, now time.Time) Token {
	token := Token{Value: value, Serial: c.Session.Serial}
	if due := c.Session.Due(); !due.IsZero() {
		token.RenewIn = max(due.Sub(now), c.Refresh.Pause.Sub(now), min(c.Refresh.Deadline.Sub(now), refreshGrace), 0).Milliseconds() + 1
	}
	if !c.Session.Expires.IsZero() {
		token.ExpiresIn = max(c.Session.Expires.Sub(now).Milliseconds(), 1)
		token.RenewIn = min(token.RenewIn, token.ExpiresIn)
	}
	return token
}
