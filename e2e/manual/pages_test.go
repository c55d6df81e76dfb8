// Package manual holds the README and the docs to what the binary does.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/e2e/peers"
)

func TestMain(m *testing.M) { os.Exit(peers.Offline(m.Run)) }

type page struct{ path, text string }

// pages returns the README, then the rest.
func pages(t *testing.T) (all []page) {
	t.Helper()
	root, err := crib.Root()
	crib.Must(t, err)
	docs, err := filepath.Glob(root + "/docs/*.md")
	crib.Must(t, err)
	for _, path := range append([]string{root + "/README.md", root + "/CHANGELOG.md"}, docs...) {
		text, err := os.ReadFile(path)
		crib.Must(t, err)
		all = append(all, page{path, string(text)})
	}
	return all
}

// shellBlock matches a block of commands, and the comment above it that says what it needs beyond one offline machine.
var shellBlock = regexp.MustCompile("(?ms)(^<!-- needs [^\n]*\n)?^```sh\n(.*?)^```$")

// script returns the blocks that need nothing more, in order.
func (p page) script() string {
	var script strings.Builder
	for _, block := range shellBlock.FindAllStringSubmatch(p.text, -1) {
		if block[1] == "" {
			script.WriteString(block[2])
		}
	}
	return script.String()
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, p := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(p.text, -1) {
			target, anchor := filepath.Join(filepath.Dir(p.path), found[1]), found[2]
			if found[1] == "" {
				target = p.path
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasHeading(t, target, anchor) {
				t.Errorf("%s: %s leads nowhere", filepath.Base(p.path), found[0])
			}
		}
	}
}

func hasHeading(t *testing.T, path, anchor string) bool {
	t.Helper()
	text, err := os.ReadFile(path)
	crib.Must(t, err)
	for _, found := range heading.FindAllStringSubmatch(string(text), -1) {
		if strings.ReplaceAll(notSlug.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
