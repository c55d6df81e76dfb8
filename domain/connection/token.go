package connection

import "time"

// Token is an access token on its way to a runner. Its times are relative, since clocks differ.
type Token struct {
	Value     string `json:"value"`
	Serial    int64  `json:"serial"`
	RenewIn   int64  `json:"renew_in_ms,omitempty" doc:"When to ask for the next one. Absent if it is not known to expire."`
	ExpiresIn int64  `json:"expires_in_ms,omitempty"`
}

// Token describes the session's access token, whose value is given. While the provider is being
// left alone, there is no use in asking again.
func (c *Connection) Token(value string, now time.Time) Token {
	token := Token{Value: value, Serial: c.Session.Serial}
	if !c.Session.Expires.IsZero() {
		token.ExpiresIn = max(c.Session.Expires.Sub(now).Milliseconds(), 1)
		token.RenewIn = min(max(c.Session.Due().Sub(now), c.Refresh.Pause.Sub(now), 0).Milliseconds()+1, token.ExpiresIn)
	}
	return token
}
