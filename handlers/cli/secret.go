package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/credential"
	"github.com/toolcrib/toolcrib/domain/names"
	"github.com/toolcrib/toolcrib/handlers/api"
)

func init() { register("secret", newSecretSetCommand, newSecretListCommand, newSecretRemoveCommand) }

func newSecretSetCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "set NAME",
		Short:   "Store a secret from stdin or a hidden prompt, or replace its value",
		Example: "  gh auth token | toolcrib secret set github",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return usagef("any process can read a value among the arguments: pipe it in, or type it at the prompt")
			}
			return takes("NAME")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := names.Check("secret", args[0]); err != nil {
				return err
			}
			value, err := a.readHidden("the secret "+args[0], credential.MaxValueBytes)
			if err != nil {
				return err
			}
			return a.change(cmd.Context(), credential.SetSecret{Name: args[0], Value: value},
				"stored the secret %s; point at it with '${secret:%[1]s}'", args[0])
		},
	}
}

func newSecretListCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the secrets, and what uses each", Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			secrets, err := get[[]api.Secret](cmd.Context(), a, "/v1/secrets", nil)
			if err != nil {
				return err
			}
			return printList(a, secrets, "no secrets yet: store one with 'toolcrib secret set NAME'", "NAME\tVERSION\tUPDATED\tUSED BY",
				func(s api.Secret) []string {
					return []string{s.Name, strconv.Itoa(s.Version), when(s.Updated), strings.Join(s.UsedBy, ", ")}
				})
		},
	})
}

func newSecretRemoveCommand(a *app) *cobra.Command {
	var remove credential.RemoveSecret
	cmd := &cobra.Command{
		Use: "remove NAME", Aliases: []string{"rm"}, Short: "Delete a secret", Args: takes("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			remove.Name = args[0]
			return a.change(cmd.Context(), remove, "removed the secret %s", remove.Name)
		},
	}
	cmd.Flags().BoolVar(&remove.Force, "force", false, "delete it although something points at it; runs that need it will fail")
	return cmd
}
