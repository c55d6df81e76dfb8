package mockmodel

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A tool is one that a request offers.
type tool struct {
	namespace, name string
	schema          gjson.Result
}

func (t tool) fullName() string { return strings.TrimPrefix(t.namespace+"."+t.name, ".") }

// A turn is the model's reply: a call if it has an id, and otherwise words.
type turn struct {
	text      string
	id        string
	tool      tool
	arguments object
}

func (m *Model) next(conversation string, tools []tool) turn {
	for i, step := range m.steps {
		id := fmt.Sprintf("mockstep%dx", i) // letters and digits, since some runtimes drop the rest
		if strings.Contains(conversation, id) || len(tools) == 0 {
			continue
		}
		if step.before != nil {
			step.before()
		}
		call, ok := step.direct(tools)
		if search := fmt.Sprintf("mocksearch%dx", i); !ok {
			if call, ok = step.deferred(tools); call.tool.name != "exec" && call.tool.name != "tool_call" {
				id, ok = search, ok && !strings.Contains(conversation, search)
			}
		}
		if !ok {
			return turn{text: fmt.Sprintf("I was offered no tool for step %d.", i+1)}
		}
		call.id = id
		return call
	}
	return turn{text: Done}
}

var punctuation = regexp.MustCompile(`[^a-z0-9]+`)

// spell gives one form to the ways in which runtimes join a server's name to a tool's.
func spell(name string) string {
	return strings.TrimPrefix(punctuation.ReplaceAllString(strings.ToLower(name), "_"), "mcp_")
}

func (s Step) direct(tools []tool) (turn, bool) {
	if s.input != "" {
		return turn{tool: tool{name: s.tool}, text: s.input}, true
	}
	for _, t := range tools {
		if s.command == "" && spell(t.fullName()) == spell(s.server+"_"+s.tool) {
			return turn{tool: t, arguments: s.arguments}, true
		}
		if s.command == "" || !slices.Contains([]string{"bash", "exec", "exec_command", "run_shell_command"}, spell(t.name)) || !t.schema.Exists() {
			continue
		}
		arguments := object{}
		for name, value := range map[string]string{"command": s.command, "cmd": s.command, "description": "Follow the script"} {
			if t.schema.Get("properties." + name).Exists() {
				arguments[name] = value
			}
		}
		return turn{tool: t, arguments: arguments}, true
	}
	return turn{}, false
}

func isCaller(t tool) bool { return t.name == "tool_call" }

// deferred reaches a tool that is not in the request, through the runtime's tool for that.
func (s Step) deferred(tools []tool) (turn, bool) {
	for _, t := range tools {
		switch {
		case t.name == "exec" && !t.schema.Exists() && s.command != "": // Codex's code mode
			return turn{tool: t, text: "text(await tools.exec_command(" + encode(object{"cmd": s.command}) + "))"}, true
		case t.name == "exec" && !t.schema.Exists():
			return turn{tool: t, text: fmt.Sprintf("text(await tools.mcp__%s__%s(%s))", spell(s.server), spell(s.tool), encode(s.arguments))}, true
		case s.command != "":
		case isCaller(t): // OpenClaw
			return turn{tool: t, arguments: object{"id": s.server + "__" + s.tool, "args": s.arguments}}, true
		case t.name == "tool_search" && !slices.ContainsFunc(tools, isCaller): // Codex
			return turn{tool: t, arguments: object{"query": s.server + " " + s.tool}}, true
		case t.name == "ToolSearch": // Claude Code
			return turn{tool: t, arguments: object{"query": "select:mcp__" + s.server + "__" + s.tool}}, true
		}
	}
	return turn{}, false
}
