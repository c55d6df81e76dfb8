package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/registry"
)

func init() {
	register("mcp",
		mcpVerb[registry.PauseServer]("pause", "Keep a server from new runs", "paused %s; the runs already dispatched keep it"),
		mcpVerb[registry.ResumeServer]("resume", "Give a paused or revoked server to new runs again", "resumed %s"),
		mcpVerb[registry.RevokeServer]("revoke", "Pause a server, and cut it from the runs under way", "revoked %s, for the runs under way too; 'toolcrib mcp resume' lifts this for new ones"),
		mcpVerb[registry.RemoveServer]("remove", "End a registration", "removed %s; the runs already dispatched keep it"))
}

// mcpVerb builds the command for one that takes nothing but a registration.
func mcpVerb[C interface {
	~struct{ registry.Selector }
	event.Command
}](verb, short, done string) func(*app) *cobra.Command {
	return func(a *app) *cobra.Command {
		cmd := &cobra.Command{Use: verb + " NAME", Short: short, Args: takes("NAME")}
		selector := addSelector(cmd)
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), C{selector(args[0])}, done, args[0])
		}
		return cmd
	}
}
