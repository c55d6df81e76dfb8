package panel

import (
	"fmt"
	"strings"

	"github.com/toolcrib/toolcrib/projections/usage"
)

// chart is 24 hours of calls, as bars in an SVG box that is 100 high.
type chart struct {
	usage.Totals
	Top int64 // the calls that fill the box
}

func chartOf(t usage.Totals) chart {
	var most int64
	for _, hour := range t.Hours {
		most = max(most, hour.Calls, hour.Failures)
	}
	unit := int64(10) // the top is a round number whose half is whole
	for unit*10 < most {
		unit *= 10
	}
	if most < 10 {
		unit = 2
	}
	return chart{t, max(most+unit-1, unit) / unit * unit}
}

// Half is the calls that reach the middle of the box.
func (c chart) Half() int64 { return c.Top / 2 }

// Height is that of the bar for n calls. Even one call in a million can be seen.
func (c chart) Height(n int64) int64 {
	if n == 0 {
		return 0
	}
	return max(n*100/c.Top, 2)
}

// Spark returns all the bars of calls, or of failures, as one path. Each hour is 4 wide.
func (c chart) Spark(failures bool) string {
	var path strings.Builder
	for i, hour := range c.Hours {
		n := hour.Calls
		if failures {
			n = hour.Failures
		}
		if n > 0 {
			fmt.Fprintf(&path, "M%d 0h3v%dh-3z", 4*i, max(c.Height(n), 6))
		}
	}
	return path.String()
}
