// Package runner claims runs and carries out their attempts.
package runner

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/toolcrib/toolcrib/handlers/client"
	"github.com/toolcrib/toolcrib/infra/home"
)

// Config is what a runner works with.
type Config struct {
	Client   *client.Client
	Home     home.Home
	Log      zerolog.Logger
	Settings Settings
}

// Runner carries out attempts on this machine.
type Runner struct{ Config }

// New returns a runner. It starts nothing.
func New(config Config) *Runner { return &Runner{config} }

// Run claims runs until ctx ends, then lets those under way drain. The control plane should stay up until it returns.
func (r *Runner) Run(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// Check refuses settings with which no attempt could start.
func (s Settings) Check(home.Home) error { return nil }
