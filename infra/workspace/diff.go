package workspace

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Diff writes everything that differs between the start and the working tree, committed or not, as a patch that git apply takes.
//
// It is the last use of a checkout: it removes the agent's git folders, so that a repository that the agent made inside
// the workspace counts as its files. The agent must be gone, and setup files restored.
func (c *Checkout) Diff(ctx context.Context, start Start, patch io.Writer) error {
	if err := c.diff(ctx, start, patch); err != nil {
		return fmt.Errorf("cannot collect the agent's changes: %w", err)
	}
	return nil
}

func (c *Checkout) diff(ctx context.Context, start Start, patch io.Writer) error {
	agents := git{dir: c.Dir, start: start, writable: []string{c.Dir}, env: []string{"GIT_DIR=.git"}}
	// Files that the agent added in spite of .gitignore. If it has wrecked its repository there are none to find.
	forced, _ := agents.output(ctx, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
	if err := removeAllMatching(c.Dir, func(name string) bool { return name == ".git" }); err != nil {
		return err
	}

	ours := git{dir: c.Dir, start: start, writable: []string{c.Dir, c.baseline}, env: []string{"GIT_DIR=" + c.baseline, "GIT_WORK_TREE=" + c.Dir}}
	if err := ours.run(ctx, "add", "--all"); err != nil {
		return err
	}
	if forced != "" {
		if err := ours.stream(ctx, strings.NewReader(forced), nil, "update-index", "-z", "--add", "--remove", "--replace", "--stdin"); err != nil {
			return err
		}
	}
	base := c.Commit
	if base == "" {
		var err error
		if base, err = ours.output(ctx, "mktree"); err != nil {
			return err
		}
	}
	if err := addLargeFiles(ctx, ours, base); err != nil {
		return err
	}
	// Plumbing, because the user's settings for git diff (prefixes, colour, external tools) would spoil the patch.
	return ours.stream(ctx, nil, patch, "diff-index", "--cached", "--patch", "--binary", "--find-renames", base, "--")
}

// addLargeFiles stages the content of the changed files for which Git LFS has staged a pointer, since what that points to goes with the attempt.
func addLargeFiles(ctx context.Context, g git, base string) error {
	g.env = append(slices.Clone(g.env), "GIT_LITERAL_PATHSPECS=0")
	changed, err := g.output(ctx, "diff-index", "--cached", "-z", "--name-only", "--diff-filter=d", base, "--", ":(attr:filter=lfs)")
	if err != nil || changed == "" {
		return err
	}
	g.env = append(g.env, "GIT_LITERAL_PATHSPECS=1", "GIT_CONFIG_PARAMETERS='filter.lfs.process=' 'filter.lfs.clean=' 'filter.lfs.required=false'")
	return g.stream(ctx, strings.NewReader(changed), nil, "add", "--renormalize", "--pathspec-from-file=-", "--pathspec-file-nul")
}

// removeAllMatching removes the files and folders under dir whose name matches. It follows no links, and passes over what it cannot read.
func removeAllMatching(dir string, matches func(name string) bool) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir || !matches(entry.Name()) {
			return nil //nolint:nilerr // git passes over unreadable folders too
		}
		if err := os.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return filepath.SkipDir
	})
}
