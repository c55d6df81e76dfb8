package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/handlers/narrate"
	"github.com/toolcrib/toolcrib/projections/usage"
)

func init() { register("mcp", newMCPUsageCommand) }

func newMCPUsageCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "usage [NAME]", Short: "Count the calls and failures of the last 24 hours, by tool or by server", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.printUsage(cmd.Context(), args[0])
			}
			totals, err := get[[]usage.Totals](cmd.Context(), a, "/v1/usage", nil)
			if err != nil {
				return err
			}
			return printList(a, totals, "no calls in the last 24 hours", "SERVER\tCALLS\tFAILURES", func(t usage.Totals) []string {
				return []string{t.Server, fmt.Sprint(t.Calls), fmt.Sprint(t.Failures)}
			})
		},
	})
}

func (a *app) printUsage(ctx context.Context, server string) error {
	report, err := get[usage.Report](ctx, a, route("/v1/servers", server, "usage"), nil)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(a, report)
	}
	a.printf("%s: %s and %s in the last 24 hours", server, count(report.Calls, "call"), count(report.Failures, "failure"))
	if len(report.Tools) == 0 {
		return nil
	}
	return printList(a, report.Tools, "", "TOOL\tCALLS\tFAILURES\tDENIED\tP50\tP95\tLAST ERROR", func(t usage.Tool) []string {
		last := ""
		if t.LastError != nil {
			last = shorten(cmp.Or(t.LastError.Text, string(t.LastError.Outcome)), 80)
		}
		return []string{t.Name, fmt.Sprint(t.Calls), fmt.Sprint(t.Failures), fmt.Sprint(t.Denials), narrate.Millis(t.P50), narrate.Millis(t.P95), last}
	})
}
