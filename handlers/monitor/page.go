// Package monitor tells other systems what a node is doing: metrics for Prometheus, and spans for OpenTelemetry.
//
// Both are made from the log and its read models, so they cost a call nothing on its way through the proxy.
package monitor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// page is metrics in Prometheus's text format. The figures are read afresh for each scrape, so there is
// no need for the client library, whose start-up every command and every proxy would pay for.
type page struct {
	text   []byte
	family string
	// common is the labels that every sample gets, as names and values in turn.
	common []string
}

func (p *page) begin(kind, name, help string) {
	p.text, p.family = fmt.Appendf(p.text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind), name
}

// sample adds to the family that was begun last.
func (p *page) sample(value float64, labels ...string) { p.part("", value, labels...) }

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (p *page) part(suffix string, value float64, labels ...string) {
	b, lead := append(append(p.text, p.family...), suffix...), byte('{')
	for pair := range slices.Chunk(slices.Concat(p.common, labels), 2) {
		b = append(append(append(b, lead), pair[0]...), `="`...)
		b, lead = append(append(b, labelEscapes.Replace(pair[1])...), '"'), ','
	}
	if lead == ',' {
		b = append(b, '}')
	}
	p.text = append(strconv.AppendFloat(append(b, ' '), value, 'f', -1, 64), '\n')
}

func (p *page) single(kind, name, help string, value float64, labels ...string) {
	p.begin(kind, name, help)
	p.sample(value, labels...)
}
