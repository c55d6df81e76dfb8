package proxy_test

import (
	"strings"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/e2e/crib"
)

var loads = []load{
	{name: "1-in-flight", inFlight: 1, result: 200},
	{name: "16-in-flight", inFlight: 16, result: 200},
	{name: "256KiB-results", inFlight: 4, result: 256 << 10},
	{name: "256KiB-arguments", inFlight: 4, arguments: 256 << 10, result: 200},
}

// schedule gives a lone call many short rounds: its time follows which cores the processes happen to share.
func (l load) schedule() (rounds int, roundTime time.Duration) {
	if l.inFlight == 1 {
		return 40, 100 * time.Millisecond
	}
	return 5, 400 * time.Millisecond
}

// BenchmarkProxy puts each load on each proxy. The machine's speed drifts, so every round measures the
// byte relay and then the proxy, and the figures are medians over the rounds.
func BenchmarkProxy(b *testing.B) {
	server, relayAddress := serveEcho(b), freeAddress(b)
	serve(b, relayAddress, peer(b, self(), "relay", relayAddress, server))

	// Each start returns a target, and what to do after each of its rounds.
	toolcrib := func(url, revision string) func(*testing.B) (*target, func()) {
		return func(b *testing.B) (*target, func()) {
			c := crib.New(b)
			c.Serve()
			addEcho(c, "echo", url)
			t := openTarget(b, startAttempt(b, c).MCPServers["echo"])
			if revision == modern {
				t.goStateless()
			}
			return t, func() {
				crib.Eventually(b, "every call is counted", func() bool {
					return crib.JSON[usage](c, "mcp", "usage", "echo") == usage{Calls: int(t.calls.Load())}
				})
			}
		}
	}
	npm := func(command func(b *testing.B, port string) []string) func(*testing.B) (*target, func()) {
		return func(b *testing.B) (*target, func()) {
			address := freeAddress(b)
			args := command(b, strings.TrimPrefix(address, "127.0.0.1:"))
			cmd := peer(b, args[0], args[1:]...)
			_, err := cmd.StdinPipe() // supergateway exits when it closes
			crib.Must(b, err)
			serve(b, address, cmd)
			return openTarget(b, endpoint{URL: "http://" + address + "/mcp"}), func() {}
		}
	}
	proxies := []struct {
		name  string
		path  string // of the server, for the relay
		start func(*testing.B) (*target, func())
	}{
		{"toolcrib-http", "/mcp", toolcrib("http://"+server+"/mcp", legacy)},
		{"toolcrib-http-events", eventsPath, toolcrib("http://"+server+eventsPath, legacy)},
		{"toolcrib-stdio", "/mcp", toolcrib("", legacy)},
		{"toolcrib-stdio-translated", "/mcp", toolcrib("", modern)},
		{"supergateway-stdio", "/mcp", npm(func(b *testing.B, port string) []string {
			return []string{supergateway.Bin(b, "supergateway"), "--stdio", self() + " echo", "--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--port", port}
		})},
		{"mcp-proxy-stdio", "/mcp", npm(func(b *testing.B, port string) []string {
			return []string{mcpProxy.Bin(b, "mcp-proxy"), "--host", "127.0.0.1", "--port", port, "--", self(), "echo"}
		})},
	}

	for _, shape := range loads {
		for _, proxy := range proxies {
			b.Run(shape.name+"/"+proxy.name, func(b *testing.B) {
				if shape.arguments > 100<<10 && proxy.name == "supergateway-stdio" {
					b.Skip("it refuses a request of more than 100 KiB")
				}
				direct := openTarget(b, endpoint{URL: "http://" + server + proxy.path})
				relay := openTarget(b, endpoint{URL: "http://" + relayAddress + proxy.path})
				t, settle := proxy.start(b)
				rounds, roundTime := shape.schedule()
				t.run(b, shape, roundTime) // to warm up
				settle()
				figures := map[string][]float64{}
				note := func(unit string, value float64) { figures[unit] = append(figures[unit], value) }
				for b.Loop() {
					for range rounds {
						relayRate, relayMicros := relay.run(b, shape, roundTime)
						rate, micros := t.run(b, shape, roundTime)
						settle()
						if shape.inFlight > 1 {
							note("calls/s", rate)
							note("relay-calls/s", relayRate)
							note("x-relay", rate/relayRate)
							continue
						}
						_, directMicros := direct.run(b, shape, roundTime)
						note("µs", micros)
						note("direct-µs", directMicros)
						note("relay-µs", relayMicros)
					}
				}
				b.ReportMetric(0, "ns/op")
				for unit, values := range figures {
					b.ReportMetric(median(values), unit)
				}
				if shape.inFlight == 1 {
					added := func(unit string) float64 { return median(figures[unit]) - median(figures["direct-µs"]) }
					b.ReportMetric(added("µs")/added("relay-µs"), "x-relay-added")
				}
			})
		}
	}
}
