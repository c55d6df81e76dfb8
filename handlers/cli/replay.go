package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/infra/eventlog"
)

func init() { register("", newReplayCommand) }

func newReplayCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "replay", Short: "Rebuild every read model from the log", Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.client(cmd.Context())
			if err != nil {
				return err
			}
			began := time.Now()
			reply, err := c.OpenPost(cmd.Context(), "/v1/replay")
			if err != nil {
				return err
			}
			var progress eventlog.Progress
			err = eachLine(reply, func(line []byte) error {
				err := json.Unmarshal(line, &progress)
				if isTerminal(a.stderr) {
					fmt.Fprintf(a.stderr, "\r[%-40s] %3.0f%%", strings.Repeat("=", int(40*progress.Done)), 100*progress.Done)
				}
				return err
			})
			if isTerminal(a.stderr) {
				fmt.Fprint(a.stderr, "\r\x1b[K")
			}
			if err == nil && progress.Done < 1 {
				err = errors.New("the replay broke off, and the read models are as they were")
			}
			if err == nil {
				a.printf("rebuilt the read models from %s in %s", count(progress.Events, "event"), time.Since(began).Round(time.Millisecond))
			}
			return err
		},
	}
}
