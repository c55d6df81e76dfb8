package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func init() { register("", newVersionCommand) }

// release is set by the linker in a release's build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version)
	}
	return release
}

func newVersionCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "version", Short: "Print this program's version", Args: takes(),
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return printJSON(a, struct {
					Version string `json:"version"`
				}{version()})
			}
			a.printf("toolcrib %s %s/%s", version(), runtime.GOOS, runtime.GOARCH)
			return nil
		},
	})
}
