package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// helpSections put what a newcomer needs first. A command that none names is listed after them.
var helpSections = []struct{ title, commands string }{
	{"Get started:", "demo doctor open"},
	{"Register servers:", "mcp secret connection explain export apply"},
	{"Run agents, and see what they did:", "exec run agent audit"},
	{"Share a control plane:", "serve runner status stop login logout tenant token key publish"},
	{"Look after its data:", "backup restore rotate-key migrate replay"},
}

func arrangeHelp(root *cobra.Command) {
	for _, section := range helpSections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		names := strings.Fields(section.commands)
		for _, cmd := range root.Commands() {
			if slices.Contains(names, cmd.Name()) {
				cmd.GroupID = section.title
			}
		}
	}
}
