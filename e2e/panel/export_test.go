package panel_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolcrib/toolcrib/domain/calls"
	"github.com/toolcrib/toolcrib/e2e/crib"
	"github.com/toolcrib/toolcrib/projections/tree"
)

func TestThePanelsExportPassesVerify(t *testing.T) {
	c := crib.New(t)
	c.Run("mcp", "add", "tracker", "--", "sh", "-c", "a && b > c")
	ship(t, c, []calls.Call{{Number: 1, Tool: "<q&a>\u2028", Outcome: calls.Denied}})
	kept := crib.JSON[tree.Checkpoint](c, "audit", "checkpoint")
	crib.Must(t, os.WriteFile(filepath.Join(c.Dir, "kept"), []byte(kept.Note), 0o600))
	c.Pipe(visit(t, c).get("/audit/events.jsonl").body, "audit", "verify", "--checkpoint", "kept", "--key", kept.Key, "--events", "-")
}
