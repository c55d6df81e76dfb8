package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/handlers/queries"
)

func init() { register("audit", newAuditLogCommand) }

func newAuditLogCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{Use: "log", Short: "Print the history, oldest first", Args: takes()})
	flags := cmd.Flags()
	runID, server := flags.String("run", "", "only the events of the run `ID`"), flags.String("server", "", "only those about the server `NAME`")
	types := flags.StringSlice("type", nil, "only these `TYPES`: whole, as globs, or by their first word, such as call")
	since := flags.String("since", "", "only from this `TIME` on: 2h, 2027-01-31 or 2027-01-31T09:00:00Z")
	payloads := flags.Bool("payloads", false, "add the calls' arguments, errors and results")
	follow := flags.BoolP("follow", "f", false, "go on printing events as they happen")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query := url.Values{"run": {*runID}, "server": {*server}, "type": {strings.Join(*types, ",")}, "payloads": {strconv.FormatBool(*payloads)}}
		if *since != "" {
			moment, err := parseMoment(*since)
			if err != nil {
				return err
			}
			query.Set("since", moment.Format(time.RFC3339Nano))
		}
		out := bufio.NewWriterSize(a.stdout, 64<<10)
		visit := a.eventPrinter(out, func(e *queries.Event) string {
			return fmt.Sprintf("%6d  %s  %-10s  %-20s  %-24s", e.Position, when(e.Time), e.Actor, e.Type, e.Stream)
		})
		return a.keepAsking(cmd.Context(), func() (bool, error) {
			err := a.events(cmd.Context(), query, visit)
			query.Set("wait", "true")
			return !*follow, cmp.Or(out.Flush(), err)
		})
	}
	return cmd
}

// parseMoment reads a time, local unless it has a zone, or a length of time before now.
func parseMoment(text string) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(-ago.Abs()), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, usagef("%.40q is no time: write 2h, 7d, 2027-01-31 or 2027-01-31T09:00:00Z", text)
}
