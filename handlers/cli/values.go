package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/toolcrib/toolcrib/domain/credential"
)

// nameAndCommand accepts NAME, with or without "-- COMMAND ARG..." after it.
func nameAndCommand(cmd *cobra.Command, args []string) error {
	dash := cmd.ArgsLenAtDash()
	switch {
	case len(args) == 0 || dash == 0:
		return usagef("NAME is missing")
	case dash > 1 || dash < 0 && len(args) > 1:
		return usagef("there are too many arguments: put -- before a command, and quote a value that has spaces")
	case slices.ContainsFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }):
		return usagef("an argument is not UTF-8 text")
	}
	return nil
}

// namedFlags edits a list of variables or headers.
type namedFlags struct {
	set, unset []string
}

// apply removes the unset names, then adds or replaces the others. Form shows how one is written.
func (f namedFlags) apply(values []credential.Named, flag, separator, form string) ([]credential.Named, error) {
	drop := func(name string) (found bool) {
		before := len(values)
		values = slices.DeleteFunc(values, func(v credential.Named) bool {
			return v.Name == name || flag == "header" && strings.EqualFold(v.Name, name)
		})
		return len(values) < before
	}
	for _, name := range f.unset {
		if !drop(name) {
			return nil, fmt.Errorf("--unset-%s %.60q: there is no such entry", flag, name)
		}
	}
	var added []credential.Named
	for _, given := range f.set {
		name, text, ok := strings.Cut(given, separator)
		if !ok || !utf8.ValidString(given) {
			return nil, usagef("--%s is malformed: write it as %s", flag, form)
		}
		if flag == "header" {
			name, text = strings.TrimSpace(name), strings.TrimSpace(text)
		}
		value := credential.Named{Name: name, Value: credential.Value{Text: text}}
		if i := slices.IndexFunc(values, func(v credential.Named) bool { return v.Name == name }); i >= 0 {
			values[i] = value
		} else {
			drop(name)
			added = append(added, value)
		}
	}
	return append(values, added...), nil
}

func (f namedFlags) env(values []credential.Named) ([]credential.Named, error) {
	return f.apply(values, "env", "=", "NAME=VALUE or 'NAME=${secret:NAME}'")
}

func (f namedFlags) headers(values []credential.Named) ([]credential.Named, error) {
	return f.apply(values, "header", ":", "'Name: value'")
}

// listOf reads flags that each hold entries parted by commas. An empty entry stays, to be refused.
func listOf(flags []string) (entries []string) {
	for _, flag := range flags {
		for entry := range strings.SplitSeq(flag, ",") {
			entries = append(entries, strings.TrimSpace(entry))
		}
	}
	return entries
}

// absolute makes a path that the user typed absolute.
func absolute(path string) (string, error) {
	here, err := os.Getwd()
	return absolutePaths(here, []string{path})[0], err
}

// withFullPaths rewrites the words of a command that name something in this folder, as the
// command will run in another. A bare word is left alone unless it is plainly a file.
func withFullPaths(command []string) (_ []string, err error) {
	command = slices.Clone(command)
	for i, word := range command {
		flag, path := "", word
		if name, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(word, "-") {
			flag, path = name+"=", value
		}
		info, missing := os.Stat(path)
		dotted := path == "." || path == ".." || strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") || strings.HasPrefix(path, "~/")
		script := strings.ContainsAny(path, " \n;|&") && missing != nil // as after sh -c
		exists := missing == nil && !filepath.IsAbs(path) && (strings.Contains(path, "/") || i > 0 && !info.IsDir() && filepath.Ext(path) != "")
		if dotted && !script && !strings.HasSuffix(path, "/...") || exists {
			if path, err = absolute(path); err != nil {
				return nil, err
			}
			command[i] = flag + path
		}
	}
	return command, nil
}
