// Package mockmodel is a model that follows a script, behind the four APIs that the agent CLIs speak.
//
// Like a real one, it can only call what the request offers it, and has to search for a tool that is deferred.
// Its place in the script is read from the conversation, so retries and side requests do not move it.
package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

const (
	// Key is the only API key that the model takes.
	Key = "dummy-model-key"
	// Done is what the model says at the end of its script, or when it is offered no tools.
	Done = "The script is finished."
)

// A Step is one turn of the model's.
type Step struct {
	server, tool string
	arguments    object
	command      string
	input        string
	before       func()
}

type object = map[string]any

// Call calls a tool of an MCP server.
func Call(server, tool string, arguments map[string]any) Step {
	return Step{server: server, tool: tool, arguments: arguments}
}

// Shell runs a command with the runtime's shell tool.
func Shell(command string) Step { return Step{command: command} }

// Freeform calls a built-in tool that takes text, whether or not it is offered.
func Freeform(tool, input string) Step { return Step{tool: tool, input: input} }

// After holds the step, and so the agent, until wait returns.
func (s Step) After(wait func()) Step {
	s.before = wait
	return s
}

// A Request is what an agent sent.
type Request struct {
	Model string
	Tools []string
	Body  string
}

// A Model is a running mock.
type Model struct {
	URL   string
	steps []Step

	mu       sync.Mutex
	requests []Request
}

// New returns a model to be served by the caller.
func New(steps ...Step) *Model { return &Model{steps: steps} }

// Start serves a model on loopback until the test ends.
func Start(t testing.TB, steps ...Step) *Model {
	m := New(steps...)
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Requests returns all that the model has been sent.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Saw reports whether any request held the text, as it does once a tool has returned it.
func (m *Model) Saw(text string) bool {
	return slices.ContainsFunc(m.Requests(), func(r Request) bool { return strings.Contains(r.Body, text) })
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		w.WriteHeader(http.StatusUpgradeRequired) // Codex then falls back from WebSocket at once
		return
	}
	api, ok := apiAt(r.URL.Path)
	if !ok || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	if cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) != Key {
		http.Error(w, `{"error":{"type":"invalid_request_error","message":"the mock model refuses this key"}}`, http.StatusBadRequest)
		return
	}
	data, _ := io.ReadAll(r.Body)
	body := gjson.ParseBytes(data)
	tools := api.tools(body)
	request := Request{Model: cmp.Or(body.Get("model").Str, r.URL.Path), Body: body.Raw}
	for _, t := range tools {
		request.Tools = append(request.Tools, t.fullName())
	}
	m.mu.Lock()
	m.requests = append(m.requests, request)
	m.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	api.reply(m.next(body.Raw, tools), func(event object) {
		if kind, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	})
	if api.end != "" {
		fmt.Fprintf(w, "data: %s\n\n", api.end)
	}
}

func encode(value object) string {
	data, _ := json.Marshal(value)
	return string(data)
}
