package runner_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

// remote is an MCP server that remembers the arguments of each call. Its tool "note" does only
// that, "hang" never answers, and "echo" fails with all that the request had for credentials.
type remote struct {
	url string

	mu       sync.Mutex
	received []string
}

func (r *rig) newRemote() *remote {
	type requestKey struct{}
	s, tools := new(remote), server.NewMCPServer("remote", "1")
	over, end := context.WithCancel(context.Background())
	for _, name := range []string{"note", "hang", "echo"} {
		tools.AddTool(mcp.NewTool(name), func(ctx context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			arguments, err := json.Marshal(call.Params.Arguments)
			s.mu.Lock()
			s.received = append(s.received, string(arguments))
			s.mu.Unlock()
			switch name {
			case "hang":
				<-over.Done()
			case "echo":
				return mcp.NewToolResultError(fmt.Sprint(ctx.Value(requestKey{}))), nil
			}
			return mcp.NewToolResultText("noted"), err
		})
	}
	site := httptest.NewServer(server.NewStreamableHTTPServer(tools, server.WithHTTPContextFunc(func(ctx context.Context, request *http.Request) context.Context {
		return context.WithValue(ctx, requestKey{}, fmt.Sprint(request.URL, request.Header))
	})))
	r.t.Cleanup(func() {
		end()
		site.CloseClientConnections()
		site.Close()
	})
	s.url = site.URL + "/mcp"
	return s
}

// addRemote registers a new one, with the marker as its token.
func (r *rig) addRemote(name string, flags ...string) *remote {
	r.t.Helper()
	s := r.newRemote()
	r.Run(append([]string{"mcp", "add", name, "--url", s.url, "--header", "Authorization: Bearer ${secret:key}"}, flags...)...)
	return s
}

func (s *remote) calls() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.received)
}

// session is the agent's way to one server.
type session struct{ *client.Client }

// session connects with the config of a run that is under way on this rig's home.
func (r *rig) session(id, name string) session {
	r.t.Helper()
	data, err := os.ReadFile(r.Home.Path("runs", id, "mcp.json"))
	crib.Must(r.t, err)
	var config struct {
		MCPServers map[string]struct {
			URL     string
			Headers map[string]string
		}
	}
	crib.Must(r.t, json.Unmarshal(data, &config))
	entry := config.MCPServers[name]
	c, err := client.NewStreamableHttpClient(entry.URL, transport.WithHTTPHeaders(entry.Headers))
	crib.Must(r.t, err)
	r.t.Cleanup(func() { _ = c.Close() })
	crib.Must(r.t, c.Start(r.t.Context()))
	_, err = c.Initialize(r.t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	crib.Must(r.t, err)
	return session{c}
}

// call returns the text of a call's result or error.
func (s session) call(tool string) string {
	result, err := s.CallTool(context.Background(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool}})
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, content := range result.Content {
		text.WriteString(mcp.GetTextFromContent(content))
	}
	return text.String()
}

// hang starts a call that the server never answers, and returns once the server has it.
func (r *rig) hang(s session, on *remote) (reply <-chan string) {
	r.t.Helper()
	before, replied := len(on.calls()), make(chan string, 1)
	go func() { replied <- s.call("hang") }() // ends with the proxy
	crib.Eventually(r.t, "the server has the call", func() bool { return len(on.calls()) > before })
	return replied
}

// calling is a piece of script that makes calls, each given as SERVER TOOL [JSON].
func calling(calls ...string) string {
	return "toolcrib demo agent <<'CALLS'\n" + strings.Join(calls, "\n") + "\nCALLS\n"
}
