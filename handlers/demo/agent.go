package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// Act stands in for a model. Each line of its prompt is a call, as SERVER TOOL [JSON], and it
// prints what came back. Like any agent, it has only the file in TOOLCRIB_MCP_CONFIG to go by.
func Act(ctx context.Context, prompt string, out io.Writer) error {
	servers, err := connect(ctx)
	for _, c := range servers {
		defer c.Close()
	}
	if err != nil {
		return err
	}
	for line := range strings.Lines(strings.TrimSpace(prompt)) {
		server, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		tool, arguments, _ := strings.Cut(rest, " ")
		fmt.Fprintf(out, "%s %s -> %s\n", server, tool, call(ctx, servers[server], tool, arguments))
	}
	return nil
}

func connect(ctx context.Context) (map[string]*client.Client, error) {
	data, err := os.ReadFile(os.Getenv("TOOLCRIB_MCP_CONFIG"))
	if err != nil {
		return nil, fmt.Errorf("this agent works only within a run: %w", err)
	}
	var config struct {
		MCPServers map[string]struct {
			URL     string
			Headers map[string]string
		}
	}
	if err := json.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	servers := map[string]*client.Client{}
	for name, entry := range config.MCPServers {
		c, err := client.NewStreamableHttpClient(entry.URL, transport.WithHTTPHeaders(entry.Headers))
		if err != nil {
			return servers, err
		}
		servers[name] = c
		if err := c.Start(ctx); err != nil {
			return servers, err
		}
		hello := mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "demo", Version: "1.0.0"}}}
		if _, err := c.Initialize(ctx, hello); err != nil {
			return servers, err
		}
		if _, err := c.ListTools(ctx, mcp.ListToolsRequest{}); err != nil {
			return servers, err
		}
	}
	return servers, nil
}

func call(ctx context.Context, c *client.Client, tool, arguments string) string {
	if c == nil {
		return "this run has no such server"
	}
	request := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool}}
	if arguments != "" {
		request.Params.Arguments = json.RawMessage(arguments)
	}
	result, err := c.CallTool(ctx, request)
	if err != nil {
		return "error: " + err.Error()
	}
	var texts []string
	if result.IsError {
		texts = append(texts, "error:")
	}
	for _, content := range result.Content {
		texts = append(texts, mcp.GetTextFromContent(content))
	}
	return strings.Join(texts, " ")
}
