package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/handlers/queries"
)

func init() { register("mcp", newMCPTestCommand, newMCPPinCommand) }

// addProbeFlags returns the test that a command's flags and argument ask for.
func addProbeFlags(cmd *cobra.Command) func(name string) run.TestServer {
	selector := addSelector(cmd)
	pool := cmd.Flags().String("pool", string(access.SelfHosted), "ask a runner of this `POOL`: self-hosted or managed")
	return func(name string) run.TestServer {
		return run.TestServer{Selector: selector(name), Pool: access.Pool(*pool)}
	}
}

func newMCPTestCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{Use: "test NAME", Short: "Have a runner reach a server right now, and list its tools", Args: takes("NAME")})
	test := addProbeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := a.probe(cmd.Context(), test(args[0]))
		if err != nil {
			return err
		}
		if a.json {
			err = printJSON(a, p)
		} else {
			err = a.printProbe(&p)
		}
		if err == nil && !p.Reachable {
			return exitStatus{status: 1}
		}
		return err
	}
	return cmd
}

func newMCPPinCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin NAME",
		Short: "Approve a server's tools as they are now; new or changed ones are then withheld",
		Args:  takes("NAME"),
	}
	test, drop := addProbeFlags(cmd), cmd.Flags().Bool("clear", false, "drop the pins, and offer whatever the server lists")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		pin := registry.PinServer{Selector: test(args[0]).Selector}
		if *drop {
			return a.change(cmd.Context(), pin, "dropped the pins of %s", pin.Name)
		}
		p, err := a.probe(cmd.Context(), test(args[0]))
		if err != nil {
			return err
		}
		if !p.Reachable {
			return fmt.Errorf("nothing was pinned: the server %s failed at the stage %s: %s", p.Name, p.Stage, p.Reason)
		}
		a.printChanges(p.Changes)
		pin.Probe = p.ID
		return a.change(cmd.Context(), pin, "pinned %s of %s", count(len(p.Tools), "tool"), p.Name)
	}
	return cmd
}

// claimPatience is how long a test waits for a runner to take it.
const claimPatience = 10 * time.Second

func (a *app) probe(ctx context.Context, test run.TestServer) (queries.Probe, error) {
	outcome, err := a.send(ctx, test)
	if err != nil {
		return queries.Probe{}, err
	}
	path := route("/v1/probes", outcome.Run)
	for {
		patience, cancel := context.WithTimeout(ctx, claimPatience)
		p, err := get[queries.Probe](patience, a, path, url.Values{"wait": {"true"}})
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			p, err = get[queries.Probe](ctx, a, path, nil)
		}
		if err != nil || p.State.Over() {
			return p, err
		}
		if p.State == run.Queued {
			_, err := a.send(ctx, run.Cancel{Run: p.ID})
			return p, cmp.Or(err, fmt.Errorf("no runner of the %s pool took the test within %s: start one with 'toolcrib runner'", test.Pool, claimPatience))
		}
	}
}

func (a *app) printProbe(p *queries.Probe) error {
	if !p.Reachable {
		a.printf("%s failed at the stage %s, from the runner %s: %s", p.Name, p.Stage, cmp.Or(p.Host, p.Runner), p.Reason)
		a.printStderrTail(p.Stderr)
		return nil
	}
	a.printf("%s is reachable from the runner %s (MCP %s), and offers %d of its %s",
		p.Name, cmp.Or(p.Host, p.Runner), p.Protocol, len(p.Offered()), count(len(p.Tools), "tool"))
	var rows [][]string
	for _, tool := range p.Tools {
		verdict := "allowed"
		switch {
		case !tool.Allowed:
			verdict = "not allowed"
		case tool.Withheld:
			verdict = "withheld"
		}
		about, _, _ := strings.Cut(strings.TrimSpace(gjson.GetBytes(tool.Definition, "description").Str), "\n")
		rows = append(rows, []string{"  " + tool.Name, verdict, cmp.Or(tool.Problem, shorten(about, 70))})
	}
	if err := a.table(rows); err != nil {
		return err
	}
	for _, entry := range p.Unmatched {
		a.printf("the allow-list entry %q matches no tool", entry)
	}
	for _, warning := range p.Warnings {
		a.printf("warning: %s", warning)
	}
	if a.printChanges(p.Changes); len(p.Changes) > 0 {
		a.printf("runs get no new or changed tool until you approve it with 'toolcrib mcp pin %s'", p.Name)
	}
	return nil
}

func (a *app) printStderrTail(tail string) {
	for line := range strings.Lines(tail) {
		a.printf("  | %s", strings.TrimRight(line, "\r\n"))
	}
}

func (a *app) printChanges(changes []queries.Change) {
	for _, change := range changes {
		switch {
		case change.Pinned == nil:
			a.printf("the tool %s is new since the server was pinned:", change.Tool)
		case change.Now == nil:
			a.printf("the tool %s is gone since the server was pinned", change.Tool)
			continue
		default:
			a.printf("the tool %s has changed since the server was pinned:", change.Tool)
		}
		for _, line := range change.Diff() {
			a.printf("%s", line)
		}
	}
}
