package cli

import (
	"net/url"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/handlers/narrate"
	"github.com/toolcrib/toolcrib/projections/ledger"
)

func init() { register("audit", newLedgerCommand) }

func newLedgerCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{Use: "ledger", Short: "List each time that credentials were handed out or refused, newest first", Args: takes()})
	runID, limit := cmd.Flags().String("run", "", "only for the run `ID`"), a.addLimit(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		entries, err := pages(cmd.Context(), a, "/v1/ledger", url.Values{"run": {*runID}}, limit(), func(e ledger.Entry) int64 { return e.Position })
		if err != nil {
			return err
		}
		return printList(a, entries, "no credentials have been asked for yet", "TIME\tATTEMPT\tRUNNER\tOUTCOME\tDETAIL", func(e ledger.Entry) []string {
			return []string{when(e.Time), e.Attempt, e.Runner, string(e.Outcome), narrate.LedgerEntry(&e)}
		})
	}
	return cmd
}

// addLimit gives a list of history the flag --limit.
func (a *app) addLimit(cmd *cobra.Command) func() int {
	limit := cmd.Flags().Uint("limit", 0, "print the newest `N`, or with 0 all (default: 30 on a terminal, else 1000)")
	return func() int {
		switch {
		case cmd.Flags().Changed("limit"):
			return int(*limit)
		case isTerminal(a.stdout) && !a.json:
			return 30
		}
		return 1000
	}
}
