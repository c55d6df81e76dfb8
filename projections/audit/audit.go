// Package audit is an index over the log: which commits speak of a run, a server, a tool, an
// actor, an outcome or a type of event, and where in the log a time lies.
package audit

import (
	"bytes"
	"database/sql"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
)

// Projection feeds the read model.
type Projection struct{}

// Schema creates its tables.
func (Projection) Schema() string { return postingsSchema + periodsSchema + unendedSchema }

// Apply takes in the next commits.
func (Projection) Apply(tx *sql.Tx, commits []*event.Commit) error {
	index, open := postings{rows: map[string]*posting{}}, unended{}
	for _, c := range commits {
		index.add(c, byRun, []byte(runOf(c.Stream)))
		index.add(c, byActor, []byte(c.Actor))
		lastType := ""
		for r := range c.Records() {
			if r.Type != lastType {
				lastType = r.Type
				index.add(c, byType, []byte(r.Type))
			}
			if !isCall(r) {
				eachServer(r, func(name string) { index.add(c, bySubject, []byte(name), nil, nil) })
				continue
			}
			call := glanceAt(r.Data)
			index.addCall(c, call, nil)
			// Nearly every commit has a call that went well, so an index of those would save nothing.
			if len(call.outcome) > 0 && calls.Outcome(call.outcome) != calls.OK {
				index.addCall(c, call, call.outcome)
				index.add(c, bySubject, nil, call.outcome, nil)
			}
			open.note(c, r, call)
		}
	}
	if err := index.save(tx); err != nil {
		return err
	}
	if err := open.save(tx); err != nil {
		return err
	}
	return savePeriods(tx, commits)
}

// runOf returns the run that a stream belongs to, if any.
func runOf(stream string) string {
	if kind, name, _ := strings.Cut(stream, "/"); kind == run.StreamKind || kind == calls.Kind || kind == run.OutputKind {
		return run.Of(name)
	}
	return ""
}

func isCall(r *event.Record) bool { return strings.HasPrefix(r.Type, "call.") }

// eachServer visits the servers that an event is about.
func eachServer(r *event.Record, visit func(name string)) {
	path := "server"
	switch {
	case strings.HasPrefix(r.Type, "server."):
		path = "name"
	case r.Type == run.Redeemed{}.Type():
		path = "servers"
	case r.Type == run.Dispatched{}.Type():
		path = "servers.#.name"
	}
	for _, name := range gjson.GetBytes(r.Data, path).Array() {
		visit(name.Str)
	}
}

// glance is what the index needs of a call. Calls come by the million, so they are not decoded.
// Its tool is the name that usage shows, which for a prompt or a resource has the method in it.
type glance struct {
	server, tool, outcome []byte
	announced             bool
}

// glanceAt can search for a field's name because a quote within a JSON string is always escaped.
// It takes the fields in the order in which a call has them.
func glanceAt(data []byte) (g glance) {
	g.server, data = textAfter(data, `server":"`)
	if g.tool, data = textAfter(data, `tool":"`); bytes.HasPrefix(data, []byte(`,"method"`)) {
		method, _ := textAfter(data, `method":"`)
		g.tool = []byte((&calls.Call{Method: string(method), Tool: string(g.tool)}).Name())
	}
	g.outcome, data = textAfter(data, `outcome":"`)
	g.announced = bytes.Contains(data, []byte(`nnounced":true`))
	return g
}

func textAfter(data []byte, lead string) (text, rest []byte) {
	_, from, _ := bytes.Cut(data, []byte(lead))
	if text, rest, _ = bytes.Cut(from, []byte(`"`)); bytes.IndexByte(text, '\\') >= 0 {
		quoted := gjson.ParseBytes(data[len(data)-len(from)-1:])
		return []byte(quoted.Str), from[len(quoted.Raw)-1:]
	}
	return text, rest
}
