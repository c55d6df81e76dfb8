package eventlog

import (
	"time"

	"github.com/toolcrib/toolcrib/domain/event"
)

// Header is a commit without its body, as a remote back end keeps it.
type Header struct {
	Tenant   string    `json:"tenant"`
	Stream   string    `json:"stream"`
	ID       string    `json:"id"`
	Nonce    string    `json:"nonce"`
	Actor    string    `json:"actor"`
	Time     time.Time `json:"time"`
	Expected int64     `json:"expected"`
	Version  int64     `json:"version"`
	Count    int       `json:"count"`
}

// HeaderOf returns a commit's header.
func HeaderOf(c *event.Commit) Header {
	return Header{c.Tenant, c.Stream, c.ID, c.Nonce, c.Actor, c.Time, c.Expected, c.Version, c.Count}
}

// Commit joins the header to its body.
func (h Header) Commit(body []byte) *event.Commit {
	return &event.Commit{
		Tenant: h.Tenant, Stream: h.Stream, ID: h.ID, Nonce: h.Nonce, Actor: h.Actor, Time: h.Time,
		Expected: h.Expected, Version: h.Version, Count: h.Count, Body: body,
	}
}
