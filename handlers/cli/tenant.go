package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/access"
	"github.com/toolcrib/toolcrib/handlers/api"
)

func init() { register("tenant", newTenantAddCommand, newTenantListCommand) }

func newTenantAddCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "add NAME", Short: "Add a tenant", Args: takes("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.change(cmd.Context(), access.AddTenant{Name: args[0]},
				"added the tenant %s; make its first token with 'toolcrib token create admin --tenant %[1]s --as admin'", args[0])
		},
	}
}

func newTenantListCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the tenants", Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			tenants, err := get[[]api.Tenant](cmd.Context(), a, "/v1/tenants", nil)
			if err != nil {
				return err
			}
			return printList(a, tenants, "", "NAME", func(t api.Tenant) []string { return []string{t.Name} })
		},
	})
}
