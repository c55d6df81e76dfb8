package panel

import "testing"

func TestAChangedFileHasItsOwnName(t *testing.T) {
	for paths, want := range map[string]string{
		`a/my notes.txt b/my notes.txt`:         "my notes.txt",
		`"a/caf\303\251.md" "b/caf\303\251.md"`: "café.md",
		`a/old "b/say \"no\""`:                  `say "no"`,
	} {
		if files, _ := splitPatch("diff --git " + paths + "\n"); files[0].Name != want {
			t.Errorf("%s: got %q", paths, files[0].Name)
		}
	}
}
