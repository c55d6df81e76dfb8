package cli

import (
	"cmp"
	"context"
	"html"
	"net/url"
	"os"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/handlers/api"
)

func init() { register("", newOpenCommand) }

func newOpenCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "open", Short: "Open the panel in a browser, signed in as you", Args: takes(),
		Long: "Print a link that signs one browser in to the panel with your token's rights, and open it.\nIt is good for one use, within ten minutes.",
	}
	noBrowser := cmd.Flags().Bool("no-browser", false, "print the link without opening it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		link, err := a.panelLink(cmd.Context())
		if err != nil {
			return err
		}
		if a.printf("%s", link); *noBrowser {
			return nil
		}
		return a.browsePrivately(link)
	}
	return cmd
}

func (a *app) panelLink(ctx context.Context) (string, error) {
	link, err := post[api.PanelLink](ctx, a, "/v1/panel-links", struct{}{})
	if err != nil {
		return "", err
	}
	return cmp.Or(append([]string{link.Base}, a.connected.Addresses()...)...) + link.Path, nil
}

// browsePrivately hands the browser a file that leads on to the address. Any process, a confined
// agent too, can read the browser's arguments, and could use a link from there before the browser does.
func (a *app) browsePrivately(address string) error {
	if _, err := a.home.Dir(); err != nil {
		return err
	}
	file := url.URL{Scheme: "file", Path: a.home.Path("open.html")}
	page := `<!doctype html><title>toolcrib</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(address) + `">`
	if err := os.WriteFile(file.Path, []byte(page), 0o600); err != nil {
		return err
	}
	a.browse(file.String())
	return nil
}
