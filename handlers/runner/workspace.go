package runner

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/infra/workspace"
)

// workplace is where the agent works: the user's folder under exec, a checkout for
// any other coding run, and else an empty folder.
type workplace struct {
	dir      string
	checkout *workspace.Checkout
}

func (a *attempt) prepareWorkspace(ctx context.Context) (workplace, error) {
	if a.Terminal != nil {
		return workplace{dir: a.Terminal.Dir}, nil
	}
	dir := a.site.path("workspace")
	if a.Run.Kind != run.Coding {
		return workplace{dir: dir}, os.Mkdir(dir, 0o700)
	}
	source, err := a.source(ctx)
	if err != nil {
		return workplace{}, err
	}
	checkout, err := workspace.CheckOut(ctx, source, dir, a.site.path("baseline"))
	return workplace{dir: dir, checkout: checkout}, err
}

// diffPatience bounds collecting the changes, since the agent may have left a pipe where git expects a file.
const diffPatience = 5 * time.Minute

// collectChanges returns what the agent changed in a checkout, masked.
func (a *attempt) collectChanges(ctx context.Context, w workplace) []byte {
	if w.checkout == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, diffPatience)
	defer cancel()
	var p patch
	err := w.checkout.Diff(ctx, a.confinement.startGit, &p)
	masked := a.agentMasker.Text(p.text.Bytes())
	if p.tooLarge || len(masked) > run.MaxDiffBytes {
		err = errTooLarge()
	}
	if err != nil {
		a.warn("the run has no diff: %v", err)
		return nil
	}
	return masked
}

func errTooLarge() error {
	return fmt.Errorf("the changes are larger than the limit of %d MiB: have the agent push its work, or put what it builds in .gitignore", run.MaxDiffBytes>>20)
}

// patch is a buffer that refuses to grow past the limit of a diff.
type patch struct {
	text     bytes.Buffer
	tooLarge bool
}

func (p *patch) Write(data []byte) (int, error) {
	if p.tooLarge = p.text.Len()+len(data) > run.MaxDiffBytes; p.tooLarge {
		return 0, errTooLarge()
	}
	return p.text.Write(data)
}
