package panel_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/history"
	"github.com/toolcrib/toolcrib/projections/runs"
)

// BenchmarkPages times the pages with ten million calls on the log: as the
// control plane serves it, and in Chromium from following a link until the page is laid out.
func BenchmarkPages(b *testing.B) {
	c := history.New(b, history.Day)
	c.Serve()
	busiest, id := "/servers/"+history.Server(0), crib.JSON[[]runs.Summary](c, "run", "list", "--limit", "100")[99].ID
	c.Run("mcp", "test", history.Server(0))
	v, chromium := visit(b, c), signedIn(b, c)
	for _, page := range [][2]string{
		{"servers", "/servers"}, {"usage", busiest}, {"tools", busiest + "/tools"}, {"changes", busiest + "/history"},
		{"runs", "/runs"}, {"timeline", "/runs/" + id}, {"output", "/runs/" + id + "/output"}, {"diff", "/runs/" + id + "/diff"},
		{"audit", "/audit"}, {"audit-filtered", "/audit?outcome=error&server=" + history.Server(19) + "&tool=" + history.Tool(24)},
		{"audit-run", "/audit?run=" + id + "&outcome=failed"}, {"audit-none", "/audit?actor=operator&type=call"},
		{"audit-rare", "/audit?type=secret"}, {"audit-earlier", "/audit?until=12h"}, {"ledger", "/audit/ledger"}, {"state", "/audit/state?at=12h"},
		{"settings", busiest + "/settings"}, {"secrets", "/secrets"}, {"connections", "/connections"}, {"agents", "/agents"}, {"runners", "/runners"}, {"tokens", "/tokens"},
	} {
		b.Run("served/"+page[0], func(b *testing.B) {
			timeEach(b, func() { v.expect(page[1], v.get(page[1]), http.StatusOK, "</main>") })
		})
		b.Run("shown/"+page[0], func(b *testing.B) {
			timeEach(b, func() { chromium.follow(page[1]) })
		})
	}
}

func timeEach(b *testing.B, once func()) {
	var took []time.Duration
	for b.Loop() {
		start := time.Now()
		once()
		took = append(took, time.Since(start))
	}
	slices.Sort(took)
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
}
