package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/credential"
	"github.com/toolcrib/toolcrib/domain/manifest"
	"github.com/toolcrib/toolcrib/infra/manifestfile"
)

func init() { register("", newExportCommand, newApplyCommand) }

func newExportCommand(a *app) *cobra.Command {
	return a.reading(&cobra.Command{
		Use: "export", Short: "Print the servers, agents and connections as YAML, without secret values", Args: takes(),
		Example: "  toolcrib export > toolcrib.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := get[manifest.Manifest](cmd.Context(), a, "/v1/manifest", nil)
			if err != nil {
				return err
			}
			if a.json {
				var document any
				if err := manifestfile.Document(m).Decode(&document); err != nil {
					return err
				}
				return printJSON(a, document)
			}
			text, err := manifestfile.Write(m)
			if err != nil {
				return err
			}
			if strings.Contains(string(text), credential.Hidden) {
				a.notef("%s stands for a value that was typed in and is sealed: apply keeps it here, and elsewhere needs it written out", credential.Hidden)
			}
			if slices.ContainsFunc(m.Servers, func(s manifest.Server) bool { return s.Pinned != nil }) {
				a.notef("pins are not exported: apply keeps them here, and elsewhere 'toolcrib mcp pin' sets them")
			}
			_, err = io.WriteString(a.stdout, manyLines(string(text))) // what this escapes lies within double quotes
			return err
		},
	})
}

func newApplyCommand(a *app) *cobra.Command {
	cmd := a.reading(&cobra.Command{
		Use: "apply -f FILE", Short: "Make the servers, agents and connections match a YAML file, and print what changed", Args: takes(),
		Example: `  toolcrib apply -f toolcrib.yaml --prune --dry-run`,
	})
	var apply manifest.Apply
	paths := cmd.Flags().StringArrayP("file", "f", nil, "the `FILE`, as 'toolcrib export' writes it, or - for stdin; several add up")
	cmd.Flags().BoolVar(&apply.DryRun, "dry-run", false, "only print what would change")
	cmd.Flags().BoolVar(&apply.Prune, "prune", false, "remove what the file's sections do not list")
	_ = cmd.MarkFlagRequired("file") // it exists
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, path := range *paths {
			m, err := a.readManifest(path)
			if err != nil {
				return err
			}
			apply.Manifest.Add(m)
		}
		plan, err := post[manifest.Plan](cmd.Context(), a, "/v1/manifest", apply)
		switch {
		case err != nil:
			return err
		case a.json:
			return printJSON(a, plan)
		}
		return a.printPlan(plan, apply.DryRun)
	}
	return cmd
}

// readManifest takes relative paths from the file's folder.
func (a *app) readManifest(path string) (m manifest.Manifest, err error) {
	if m, err = parseFile(a, path, manifestfile.MaxBytes, manifestfile.Read); err != nil {
		return m, err
	}
	here, err := os.Getwd()
	if err := cmp.Or(err, os.Chdir(filepath.Dir(path))); err != nil {
		return m, err
	}
	defer func() { err = cmp.Or(err, os.Chdir(here)) }()
	for i := range m.Servers {
		s := &m.Servers[i]
		s.Command, err = withFullPaths(s.Command)
		for j := 0; j < len(s.Writable) && err == nil; j++ {
			if s.Writable[j] != "" { // which is refused, and must not become this folder
				s.Writable[j], err = absolute(s.Writable[j])
			}
		}
		if err != nil {
			return m, err
		}
	}
	for i := 0; i < len(m.Agents) && err == nil; i++ {
		m.Agents[i].Command, err = withFullPaths(m.Agents[i].Command)
	}
	return m, err
}

func (a *app) printPlan(plan manifest.Plan, dryRun bool) error {
	done := map[manifest.Action]int{}
	for _, step := range plan.Steps {
		before, badBefore := entryText(step.Before)
		after, badAfter := entryText(step.After)
		if err := cmp.Or(badBefore, badAfter); err != nil {
			return err
		}
		done[step.Action]++
		a.printf("%s %s %s", step.Action, step.Kind, step.Name)
		for i, line := range strings.Split(strings.TrimSpace(string(diff.Diff("", before, "", after))), "\n") {
			if i > 3 && strings.HasPrefix(line, "@@") {
				a.printf("     ...")
			} else if i > 3 { // past the header
				a.printf("%s", line)
			}
		}
	}
	for _, note := range plan.Notes {
		a.notef("%s", note)
	}
	switch {
	case len(plan.Steps) == 0:
		a.notef("nothing to change")
	case dryRun:
		a.notef("would add %d, change %d and remove %d; nothing was changed", done[manifest.Add], done[manifest.Change], done[manifest.Remove])
	default:
		a.notef("added %d, changed %d and removed %d", done[manifest.Add], done[manifest.Change], done[manifest.Remove])
	}
	return nil
}

// entryText writes the one entry of a manifest, if it has one, without its section's name and its dash.
func entryText(m manifest.Manifest) ([]byte, error) {
	text, err := manifestfile.Write(m)
	_, entry, _ := strings.Cut(string(text), "\n")
	return []byte(strings.Replace(entry, "- ", "  ", 1)), err
}
