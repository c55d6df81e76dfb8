package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/handlers/queries"
)

func init() {
	register("run",
		runVerb("cancel", "Stop a run", "told the run %s to stop", func(id string) event.Command { return run.Cancel{Run: id} }),
		runVerb("retry", "Give a failed or cancelled run another attempt, with the servers that it was dispatched with",
			"queued the run %s again; follow it with 'toolcrib run logs -f %[1]s'", func(id string) event.Command { return run.Retry{Run: id} }))
}

// runVerb builds the command for one that takes nothing but a run.
func runVerb(verb, short, done string, command func(id string) event.Command) func(*app) *cobra.Command {
	return func(a *app) *cobra.Command {
		return &cobra.Command{
			Use: verb + " ID", Short: short, Args: takes("ID"),
			RunE: func(cmd *cobra.Command, args []string) error {
				r, err := get[queries.Run](cmd.Context(), a, route("/v1/runs", args[0]), nil)
				if err != nil {
					return err
				}
				return a.change(cmd.Context(), command(r.ID), done, r.ID)
			},
		}
	}
}
