package panel_test

import (
	"context"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/e2e/crib"
)

// tracker is a remote MCP server whose tools a test may change.
type tracker struct {
	*server.MCPServer
	URL string
}

func newTracker(t testing.TB) *tracker {
	s := server.NewMCPServer("tracker", "1")
	site := httptest.NewServer(server.NewStreamableHTTPServer(s, server.WithStateLess(true), server.WithDisableStreaming(true)))
	t.Cleanup(func() { site.CloseClientConnections(); site.Close() })
	return &tracker{s, site.URL + "/mcp"}
}

func (s *tracker) add(name, description string, answer func(context.Context) *mcp.CallToolResult) {
	tool := mcp.NewTool(name, mcp.WithDescription(description), mcp.WithString("id", mcp.Description("The ticket's id.")))
	s.AddTool(tool, func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) { return answer(ctx), nil })
}

func fine(context.Context) *mcp.CallToolResult { return mcp.NewToolResultText("done") }

func failing(text string) func(context.Context) *mcp.CallToolResult {
	return func(context.Context) *mcp.CallToolResult { return mcp.NewToolResultError(text) }
}

// ship puts calls of the tracker on the log as a runner would, and returns the id of their run, which goes on.
func ship(t testing.TB, c *crib.Crib, made []calls.Call) string {
	api := c.Client(c.Token())
	job, err := api.Exec(t.Context(), "", run.Exec{Program: "script"})
	crib.Must(t, err)
	for i := range made {
		made[i].Server, made[i].At = "tracker", time.Now()
	}
	_, err = api.ShipCalls(t.Context(), job.Attempt.ID, &calls.Batch{To: int64(len(made)), Calls: made})
	crib.Must(t, err)
	return run.Of(job.Attempt.ID)
}
