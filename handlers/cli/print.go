package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/toolcrib/toolcrib/handlers/narrate"
)

// reading gives a command the flag --json, which sets a.json.
func (a *app) reading(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return cmd
}

// printJSON prints a result under --json.
func printJSON[T any](a *app, result T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	_, err := a.stdout.Write(narrate.VisibleJSON(text.Bytes()))
	return err
}

// printList prints items as JSON or as a table. The header's names are parted by tabs.
// With no items, it gives the hint on stderr.
func printList[T any](a *app, items []T, hint, header string, row func(T) []string) error {
	if a.json {
		return printJSON(a, append([]T{}, items...))
	}
	if len(items) == 0 {
		a.notef("%s", hint)
		return nil
	}
	rows := [][]string{strings.Split(header, "\t")}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return a.table(rows)
}

// table prints rows in aligned columns.
func (a *app) table(rows [][]string) error {
	var padded strings.Builder
	columns := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	out := bufio.NewWriter(a.stdout)
	for line := range strings.Lines(padded.String()) {
		fmt.Fprintln(out, strings.TrimRight(line, " \n"))
	}
	return out.Flush()
}

// printf prints one line of the result. If that fails, so will the command.
func (a *app) printf(format string, args ...any) {
	if _, err := fmt.Fprintln(a.stdout, oneLine(fmt.Sprintf(format, args...))); err != nil {
		a.unprinted = err
	}
}

// notef prints one line that is not the result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, "toolcrib:", oneLine(fmt.Sprintf(format, args...)))
}

// oneLine spells out whatever in a text could steer a terminal, or pass for a line of ours.
func oneLine(text string) string { return narrate.Visible(text, "") }

// manyLines does the same, but keeps line ends and tabs.
func manyLines(text string) string { return narrate.Lines(text) }

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// when writes a moment in local time.
func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func count[N int | int64](n N, noun string) string { return narrate.Count(n, noun) }

// shorten fits a text into a table's cell.
func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return text
}
