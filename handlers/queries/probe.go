package queries

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
)

// Probe is the answer to "is it reachable right now?".
type Probe struct {
	ID        string    `json:"id"`
	State     run.State `json:"state"`
	Reachable bool      `json:"reachable"`
	Runner    string    `json:"runner,omitempty"`
	Host      string    `json:"host,omitempty"`
	run.ServerReport
	Changes []Change        `json:"changes,omitempty" doc:"How the tools differ from the pinned ones."`
	Server  registry.Server `json:"registration"`
}

// Change is a tool that is new, changed or gone since its server was pinned.
type Change struct {
	Tool   string          `json:"tool"`
	Pinned json.RawMessage `json:"pinned,omitempty" doc:"Absent if the tool is new."`
	Now    json.RawMessage `json:"now,omitempty" doc:"Absent if the tool is gone."`
}

const expired = "the result has expired"

// Probe returns a test of a server as far as it has got.
func (r Reader) Probe(ctx context.Context, tenant, id string) (Probe, error) {
	found, err := r.Run(ctx, tenant, id)
	if err != nil {
		return Probe{}, err
	}
	if found.Kind != run.Probe {
		return Probe{}, refuse.NotFound("the run %s is no test of a server", found.ID)
	}
	server := found.Servers[0]
	p := Probe{ID: found.ID, State: found.State, Server: server.Registration}
	if p.ServerReport, err = r.report(ctx, tenant, server.Report); err != nil {
		return Probe{}, err
	}
	for _, attempt := range found.Attempts {
		p.Runner, p.Host = attempt.Runner, attempt.Host
	}
	if p.Name == "" { // no report came, or it has expired
		p.Name, p.Stage = server.Name, cmp.Or(server.Stage, "runner")
		p.Reason = cmp.Or(found.Reason, server.Reason, expired)
	}
	if p.Reachable = p.Reason == ""; p.Reachable && p.Server.Pinned != nil {
		p.Changes, err = r.changes(ctx, tenant, p.Server.Pinned, p.Tools)
	}
	return p, err
}

func (r Reader) changes(ctx context.Context, tenant string, pinned *registry.Pinned, now []run.Tool) (changes []Change, err error) {
	data, err := r.content(ctx, tenant, pinned.Definitions)
	if len(data) == 0 {
		return nil, err
	}
	var then []run.Tool
	if err := json.Unmarshal(data, &then); err != nil {
		return nil, err
	}
	for _, tool := range now {
		i := slices.IndexFunc(then, func(old run.Tool) bool { return old.Name == tool.Name })
		if i < 0 {
			changes = append(changes, Change{Tool: tool.Name, Now: tool.Definition})
			continue
		}
		if then[i].Digest != tool.Digest {
			changes = append(changes, Change{Tool: tool.Name, Pinned: then[i].Definition, Now: tool.Definition})
		}
		then = slices.Delete(then, i, i+1)
	}
	for _, gone := range then {
		changes = append(changes, Change{Tool: gone.Name, Pinned: gone.Definition})
	}
	return changes, nil
}

// Diff returns the change as the lines of a unified diff, each led by a space, a minus or a plus.
func (c Change) Diff() []string {
	lines := strings.Split(string(diff.Diff("pinned", indented(c.Pinned), "now", indented(c.Now))), "\n")
	return slices.DeleteFunc(lines[min(3, len(lines)):], func(line string) bool { return line == "" || line[0] == '@' })
}

func indented(definition json.RawMessage) []byte {
	var text bytes.Buffer
	if json.Indent(&text, definition, "", "  ") != nil {
		return nil
	}
	return append(text.Bytes(), '\n')
}
