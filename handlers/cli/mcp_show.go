package cli

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/handlers/narrate"
)

func init() { register("mcp", newMCPListCommand, newMCPShowCommand) }

func newMCPListCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the registrations", Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			servers, err := get[[]registry.Registration](cmd.Context(), a, "/v1/servers", nil)
			if err != nil {
				return err
			}
			return printList(a, servers, "no servers yet: register one with 'toolcrib mcp add', or take yours over with 'toolcrib mcp import'",
				"NAME\tSTATE\tSCOPE\tALLOW\tTARGET", func(r registry.Registration) []string {
					return []string{r.Name, string(r.State), r.Scope(), shorten(cmp.Or(strings.Join(r.Allow, ","), "all"), 30), shorten(r.Target(), 80)}
				})
		},
	})
}

// addSelector gives a command --role, and returns the selector for its argument.
func addSelector(cmd *cobra.Command) func(name string) registry.Selector {
	role := cmd.Flags().String("role", "", "where the name has several registrations, the one for `ROLE`")
	return func(name string) registry.Selector { return registry.Selector{Name: name, Role: *role} }
}

func newMCPShowCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{Use: "show NAME", Short: "Show a registration", Args: takes("NAME")})
	selector := addSelector(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := get[registry.Registration](cmd.Context(), a, route("/v1/servers", args[0]), url.Values{"role": {selector(args[0]).Role}})
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(a, r)
		}
		return a.fields(serverFields(&r))
	}
	return cmd
}

func serverFields(r *registry.Registration) [][]string {
	rows := [][]string{{"name", r.Name}, {"state", string(r.State)}, {"scope", r.Scope()}, {"command", narrate.Command(r.Command)}}
	if r.Transport == registry.API {
		rows = append(rows, []string{"api", r.URL.Text})
	} else {
		rows = append(rows, []string{"url", r.URL.Text})
	}
	for _, v := range r.Env {
		rows = append(rows, []string{"env", v.Name + "=" + v.Text})
	}
	for _, h := range r.Headers {
		rows = append(rows, []string{"header", h.Name + ": " + h.Text})
	}
	if r.Pinned != nil {
		rows = append(rows, []string{"pinned", count(len(r.Pinned.Tools), "tool")})
	}
	return append(rows, [][]string{
		{"connection", r.Connection}, {"token-env", r.TokenEnv},
		{"allow", cmp.Or(strings.Join(r.Allow, ","), "every tool")},
		{"resources", yesNo(r.AllowsResources())}, {"prompts", yesNo(r.AllowsPrompts())},
		{"methods", strings.Join(r.Methods, ",")}, {"paths", strings.Join(r.Paths, ",")}, {"notes", r.Notes},
		{"writable", narrate.Command(r.Writable)},
		{"required", yesNo(r.Required)}, {"self-hosted-only", yesNo(r.SelfHostedOnly)},
		{"timeout", r.CallTimeout().String()}, {"record", string(cmp.Or(r.Record, registry.RecordArguments))},
		{"revision", strconv.FormatInt(r.Revision, 10)}, {"updated", when(r.Updated)},
	}...)
}

// fields prints names and values, but for the empty ones.
func (a *app) fields(rows [][]string) error {
	return a.table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
