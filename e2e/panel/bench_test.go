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
		{"audit-run", "/audit?run=" + id + "&outcome=failed"}, {"audit-none", "/audit?type=secret&server=" + history.Server(0)},
		{"audit-rare", "/audit?type=secret"}, {"audit-earlier", "/audit?until=12h"}, {"ledger", "/audit/ledger"}, {"state", "/audit/state?at=12h"},
		{"settings", busiest + "/settings"}, {"secrets", "/secrets"}, {"connections", "/connections"}, {"agents", "/agents"}, {"runners", "/runners"}, {"tokens", "/tokens"},
	} {
		b.Run("served/"+page[0], func(b *testing.B) {
			timeEach(b, func() float64 {
				start := time.Now()
				v.expect(page[1], v.get(page[1]), http.StatusOK, "</main>")
				return time.Since(start).Seconds() * 1000
			})
		})
		b.Run("shown/"+page[0], func(b *testing.B) {
			timeEach(b, func() float64 { return eval[float64](chromium, timedVisit, page[1]) })
		})
	}
}

// timedVisit first lets the browser draw the page before, as a reader would.
const timedVisit = `import("/assets/pages.js").then(async pages => {
	for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
	const start = performance.now();
	await pages.go($1);
	document.body.offsetHeight;
	return performance.now() - start;
})`

func timeEach(b *testing.B, millis func() float64) {
	var took []float64
	for b.Loop() {
		took = append(took, millis())
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2], "p50-ms")
	b.ReportMetric(took[len(took)-1], "max-ms")
}
