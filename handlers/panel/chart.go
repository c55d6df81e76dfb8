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
	for power := int64(1); ; power *= 10 { // the next round number whose half is whole
		for _, step := range []int64{2, 4, 6, 8, 10} {
			if step*power >= most {
				return chart{t, step * power}
			}
		}
	}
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
