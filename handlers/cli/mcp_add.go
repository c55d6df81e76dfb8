package cli

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolcrib/toolcrib/domain/credential"
	"github.com/toolcrib/toolcrib/domain/registry"
	"github.com/toolcrib/toolcrib/handlers/narrate"
)

func init() { register("mcp", newMCPAddCommand, newMCPSetCommand) }

// serverFlags edits a registration: an empty one for add, the current one for set.
type serverFlags struct {
	flags *pflag.FlagSet
	given registry.Server

	url, api     string
	env, headers namedFlags
}

func addServerFlags(cmd *cobra.Command) *serverFlags {
	f := &serverFlags{flags: cmd.Flags()}
	flags, s := f.flags, &f.given
	flags.SortFlags = false
	flags.StringVar(&f.url, "url", "", "the `URL` of a remote MCP server")
	flags.StringVar(&f.api, "api", "", "the base `URL` of a plain HTTP API, offered as the tools describe and request")
	flags.StringArrayVarP(&f.env.set, "env", "e", nil, "a variable for the command, as `'K=V'`; V may hold ${secret:NAME}")
	flags.StringArrayVarP(&f.headers.set, "header", "H", nil, "a header for the URL, as `'K: V'`; V may hold ${secret:NAME}")
	flags.StringVar(&s.Connection, "connection", "", "sign requests with the OAuth connection `NAME`")
	flags.StringVar(&s.TokenEnv, "token-env", "", "the variable `VAR` in which the command takes the connection's token")
	flags.StringArrayVar(&s.Allow, "allow", nil, "offer only these `TOOLS` (commas between, * and ? as wildcards), and no resources or prompts")
	flags.BoolVar(&s.AllowResources, "allow-resources", false, "offer resources beside --allow")
	flags.BoolVar(&s.AllowPrompts, "allow-prompts", false, "offer prompts beside --allow")
	flags.StringArrayVar(&s.Roles, "role", nil, "give it only to agents that hold `ROLE`")
	flags.BoolVar(&s.SelfHostedOnly, "self-hosted-only", false, "keep it from runs in the managed pool")
	flags.BoolVar(&s.Required, "required", false, "fail an attempt that gets no tools from it")
	flags.DurationVar((*time.Duration)(&s.Timeout), "timeout", registry.DefaultTimeout, "the longest that one call may take")
	flags.StringVar((*string)(&s.Record), "record", string(registry.RecordArguments), "keep of each call its `metadata`, arguments or full")
	flags.StringArrayVar(&s.Writable, "writable", nil, "let the command write `PATH`")
	flags.BoolVar(&s.ExposeInArgs, "expose-in-args", false, "accept a secret among the arguments, where any process on the runner can read it")
	flags.StringArrayVar(&s.Methods, "methods", nil, "with --api: the `METHODS` allowed beside GET and HEAD")
	flags.StringArrayVar(&s.Paths, "paths", nil, "with --api: allow only these `PATHS`")
	flags.StringVar(&s.Notes, "notes", "", "with --api: `TEXT` that the describe tool gives the agent")
	cmd.MarkFlagsMutuallyExclusive("url", "api")
	return f
}

// assign copies a value if its flag was given.
func assign[T any](flags *pflag.FlagSet, name string, to *T, from T) {
	if flags.Changed(name) {
		*to = from
	}
}

func (f *serverFlags) apply(s *registry.Server, command []string) (err error) {
	if err := f.applyTarget(s, command); err != nil {
		return err
	}
	flags, given := f.flags, &f.given
	assign(flags, "connection", &s.Connection, given.Connection)
	assign(flags, "token-env", &s.TokenEnv, given.TokenEnv)
	assign(flags, "allow", &s.Allow, listOf(given.Allow))
	assign(flags, "allow-resources", &s.AllowResources, given.AllowResources)
	assign(flags, "allow-prompts", &s.AllowPrompts, given.AllowPrompts)
	assign(flags, "self-hosted-only", &s.SelfHostedOnly, given.SelfHostedOnly)
	assign(flags, "required", &s.Required, given.Required)
	assign(flags, "timeout", &s.Timeout, given.Timeout)
	assign(flags, "record", &s.Record, given.Record)
	assign(flags, "expose-in-args", &s.ExposeInArgs, given.ExposeInArgs)
	assign(flags, "methods", &s.Methods, unlessNone(listOf(given.Methods)))
	assign(flags, "paths", &s.Paths, listOf(given.Paths))
	assign(flags, "notes", &s.Notes, given.Notes)
	assign(flags, "writable", &s.Writable, unlessNone(given.Writable))
	for i := range s.Writable {
		if s.Writable[i], err = absolute(s.Writable[i]); err != nil {
			return err
		}
	}
	if s.Env, err = f.env.env(s.Env); err != nil {
		return err
	}
	s.Headers, err = f.headers.headers(s.Headers)
	return err
}

// unlessNone lets an empty flag clear a list whose absence allows less.
func unlessNone(list []string) []string {
	return slices.DeleteFunc(list, func(entry string) bool { return entry == "" })
}

func (f *serverFlags) applyTarget(s *registry.Server, command []string) (err error) {
	remote, api := f.flags.Changed("url"), f.flags.Changed("api")
	switch {
	case len(command) > 0 && (remote || api):
		return usagef("give either a command or a URL, not both")
	case len(command) > 0:
		s.Transport, s.URL = registry.Stdio, credential.Value{}
		s.Command, err = withFullPaths(command)
	case remote:
		s.Transport, s.Command, s.URL = registry.Remote, nil, credential.Value{Text: f.url}
	case api:
		s.Transport, s.Command, s.URL = registry.API, nil, credential.Value{Text: f.api}
	case s.Transport == "":
		return usagef("give a command after --, or --url, or --api")
	}
	return err
}

func newMCPAddCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME [flags] (-- COMMAND ARG... | --url URL | --api URL)",
		Short: "Register a server",
		Example: `  toolcrib mcp add github --url https://api.githubcopilot.com/mcp/ --header 'Authorization: Bearer ${secret:github}' --allow 'get_*,list_*'
  toolcrib mcp add files -- npx -y @modelcontextprotocol/server-filesystem '${workspace}'`,
		Args: nameAndCommand,
	}
	flags := addServerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server := registry.Server{Name: args[0], Roles: listOf(flags.given.Roles)}
		if err := flags.apply(&server, args[1:]); err != nil {
			return err
		}
		if err := server.Check(); err != nil {
			return err
		}
		err := a.change(cmd.Context(), registry.RegisterServer{Server: server},
			"registered %s (scope: %s); try it with 'toolcrib mcp test %[1]s'", server.Name, server.Scope())
		if err == nil {
			a.suggestWritable(&server)
		}
		return err
	}
	return cmd
}

func (a *app) suggestWritable(s *registry.Server) {
	for _, arg := range s.Command[min(1, len(s.Command)):] {
		if _, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
			arg = value
		}
		info, err := os.Stat(arg)
		switch {
		case err != nil || !info.IsDir() || slices.ContainsFunc(s.Writable, func(w string) bool { return strings.HasPrefix(arg+"/", w+"/") }):
		case filepath.IsAbs(arg):
			a.notef("the server can read %s but not write it; if it must: toolcrib mcp set %s --writable %s", arg, s.Name, narrate.Command([]string{arg}))
		default:
			a.notef("the server starts in a folder of its own; if %q means the folder here, write ./%[1]s", arg)
		}
	}
}

func newMCPSetCommand(a *app) *cobra.Command {
	var allowAll bool
	var scope []string
	cmd := &cobra.Command{
		Use:   "set NAME [flags] [-- COMMAND ARG...]",
		Short: "Change a registration, from the next run on",
		Long: `Change what the flags name, and keep the rest. --env and --header add or replace one entry; a list such as
--allow is replaced whole. Where a name has several registrations, --role picks one and --scope moves it.`,
		Example: `  toolcrib mcp set github --allow 'get_*,create_issue'
  toolcrib mcp set github --required=false --scope tenant`,
		Args: nameAndCommand,
	}
	flags := addServerFlags(cmd)
	cmd.Flags().StringArrayVar(&flags.env.unset, "unset-env", nil, "remove the variable `K`")
	cmd.Flags().StringArrayVar(&flags.headers.unset, "unset-header", nil, "remove the header `K`")
	cmd.Flags().BoolVar(&allowAll, "allow-all", false, "drop the allow-list")
	cmd.Flags().StringArrayVar(&scope, "scope", nil, "give it to these `ROLES`, or with 'tenant' to all")
	cmd.MarkFlagsMutuallyExclusive("allow", "allow-all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := a.serverToChange(cmd.Context(), args[0], listOf(flags.given.Roles))
		if err != nil {
			return err
		}
		if assign(cmd.Flags(), "scope", &server.Roles, listOf(scope)); slices.Equal(scope, []string{"tenant"}) {
			server.Roles = nil
		}
		if allowAll {
			server.Allow = nil
		}
		if err := flags.apply(&server, args[1:]); err != nil {
			return err
		}
		return a.change(cmd.Context(), registry.ChangeServer{Server: server}, "changed %s (scope: %s), from the next run on", server.Name, server.Scope())
	}
	return cmd
}

// serverToChange returns the registration that the roles pick. A name's only one is given those roles.
func (a *app) serverToChange(ctx context.Context, name string, roles []string) (registry.Server, error) {
	all, err := get[[]registry.Registration](ctx, a, "/v1/servers", url.Values{"name": {name}})
	if err != nil {
		return registry.Server{}, err
	}
	if name == "" || len(all) == 0 {
		return registry.Server{}, registry.NoSuchServer(name)
	}
	selector := registry.Selector{Name: name}
	switch {
	case len(roles) == 0:
	case len(all) == 1:
		all[0].Roles = roles
	case len(roles) == 1:
		selector.Role = roles[0]
	default:
		return registry.Server{}, fmt.Errorf("the server %q has several registrations: pick one with --role, and give its new roles with --scope", name)
	}
	found, err := (&registry.Entry{Registrations: all}).Find(selector)
	return found.Server, err
}
