// Package audit is an index over the log: which commits speak of a run, a server or a type of event.
package audit

import (
	"bytes"
	"database/sql"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables. Last is the position of a commit's last event.
func (Projection) Schema() string {
	return `
CREATE TABLE facets (tenant TEXT, facet TEXT, last INTEGER, PRIMARY KEY (tenant, facet, last)) WITHOUT ROWID;
CREATE TABLE minutes (tenant TEXT, minute INTEGER, first INTEGER, PRIMARY KEY (tenant, minute)) WITHOUT ROWID;` + unendedSchema
}

const (
	runFacet    = "run "
	serverFacet = "server "
	typeFacet   = "type "
)

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	for i, c := range commits {
		if err := trackCalls(tx, c); err != nil {
			return err
		}
		for _, facet := range facetsOf(c) {
			if _, err := tx.Exec(`INSERT INTO facets VALUES (?, ?, ?)`, c.Tenant, facet, c.Last()); err != nil {
				return err
			}
		}
		if minute := c.Time.Unix() / 60; i == 0 || c.Tenant != commits[i-1].Tenant || minute != commits[i-1].Time.Unix()/60 {
			if _, err := tx.Exec(`INSERT OR IGNORE INTO minutes VALUES (?, ?, ?)`, c.Tenant, minute, c.Position); err != nil {
				return err
			}
		}
	}
	return nil
}

func facetsOf(c *event.Commit) (facets []string) {
	add := func(kind, value string) {
		if value != "" && !slices.Contains(facets, kind+value) {
			facets = append(facets, kind+value)
		}
	}
	add(runFacet, runOf(c.Stream))
	for r := range c.Records() {
		add(typeFacet, r.Type)
		eachServer(r, func(server []byte) { add(serverFacet, string(server)) })
	}
	return facets
}

// runOf returns the run that a stream belongs to, if any.
func runOf(stream string) string {
	if kind, name, _ := strings.Cut(stream, "/"); kind == run.StreamKind || kind == calls.Kind || kind == run.OutputKind {
		return run.Of(name)
	}
	return ""
}

// eachServer visits the servers that an event is about.
func eachServer(r *event.Record, visit func(name []byte)) {
	path := "server"
	switch {
	case strings.HasPrefix(r.Type, "call."): // these come by the million, and a server's name needs no escapes
		_, rest, _ := bytes.Cut(r.Data, []byte(`"server":"`))
		name, _, _ := bytes.Cut(rest, []byte(`"`))
		visit(name)
		return
	case strings.HasPrefix(r.Type, "server."):
		path = "name"
	case r.Type == run.Redeemed{}.Type():
		path = "servers"
	}
	for _, name := range gjson.GetBytes(r.Data, path).Array() {
		visit([]byte(name.Str))
	}
}
