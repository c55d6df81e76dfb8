package usage

import (
	"time"

	"github.com/toolcrib/toolcrib/projections/rows"
)

// LastHour returns a server's tools with their calls of the last hour alone.
func LastHour(q rows.Querier, tenant, server string, now time.Time) ([]Tool, error) {
	report, err := OfServer(q, tenant, server, now.Add(Window-time.Hour)) // the window that begins an hour ago
	return report.Tools, err
}
