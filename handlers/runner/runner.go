// Package runner claims runs and carries out their attempts.
//
// Each attempt is a process of its own, which hosts the proxy and is the ancestor of the agent and
// the servers. The runner redeems for it and watches it, and each cleans up if the other dies:
// the attempt sees its pipe close, and the runner inherits the attempt's orphans. If both die,
// the locks on the attempt's two folders come free, and the next sweep of the home finds them.
//
// The site is what must go when the attempt ends. The outbox is what must stay until the control plane has it.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/domain/run"
	"github.com/toolcrib/toolcrib/handlers/client"
	"github.com/toolcrib/toolcrib/infra/home"
	"github.com/toolcrib/toolcrib/infra/proctree"
)

// Config is what a runner works with.
type Config struct {
	Client   *client.Client
	Home     home.Home
	Log      zerolog.Logger
	Settings Settings
}

// Runner carries out attempts on this machine.
type Runner struct {
	Config
	untidy chan struct{} // asks for a sweep
}

// New returns a runner. It starts nothing.
func New(config Config) *Runner { return &Runner{Config: config, untidy: make(chan struct{}, 1)} }

// Run claims runs until ctx ends, then lets those under way drain. The control plane should stay
// up until it returns. It fails only if the control plane refuses the runner.
func (r *Runner) Run(ctx context.Context) error {
	if err := proctree.Adopt(); err != nil {
		return fmt.Errorf("cannot watch over the attempts' processes: %w", err)
	}
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	var sweeper, attempts sync.WaitGroup
	defer sweeper.Wait()
	defer stop()
	sweeper.Go(func() { r.keepSwept(working) })

	slots := newSlots(r.Settings.Slots)
	err := r.claimAll(ctx, slots, func(a *run.Assignment) {
		release := slots.take(a.Run.Kind)
		attempts.Go(func() {
			defer release()
			r.carryOut(working, a)
		})
	})
	if busy := slots.busy(); busy > 0 {
		r.Log.Info().Int("attempts", busy).Stringer("limit", r.Settings.Drain).Msg("draining")
	}
	defer time.AfterFunc(time.Duration(r.Settings.Drain), stop).Stop()
	attempts.Wait()
	return err
}

// claimPatience is well above the time for which the control plane holds a claim.
const claimPatience = time.Minute

func (r *Runner) claimAll(ctx context.Context, slots *slots, begin func(*run.Assignment)) error {
	host, _ := os.Hostname()
	var pause backoff
	for ctx.Err() == nil {
		waiting, full, done := slots.watch(ctx)
		a, err := within(waiting, claimPatience, func(ctx context.Context) (*run.Assignment, error) {
			return r.Client.Claim(ctx, run.Claim{Host: host, Full: full})
		})
		done()
		switch kind := refuse.KindOf(err); {
		case kind == refuse.KindUnauthorized || kind == refuse.KindForbidden:
			return err
		case errors.Is(err, context.Canceled) || ctx.Err() != nil && a == nil:
		case err != nil:
			if pause == 0 {
				r.Log.Warn().Msgf("cannot claim runs, and will keep trying: %v", err)
			}
			pause.wait(ctx)
		default:
			if pause != 0 {
				r.Log.Info().Msg("the control plane is back")
			}
			if pause = 0; a != nil {
				begin(a)
			}
		}
	}
	return nil
}

func (r *Runner) carryOut(ctx context.Context, a *run.Assignment) {
	log := r.Log.With().Str("tenant", a.Tenant).Str("attempt", a.Attempt.ID).Logger()
	log.Info().Str("kind", string(a.Run.Kind)).Str("agent", a.Run.Agent.Name).Msg("claimed")
	end, err := r.supervise(ctx, log, r.newJob(a), nil)
	log.Info().Str("state", string(end.State)).Str("reason", end.Reason).Msg("ended")
	if err != nil {
		log.Warn().Msgf("its record waits on this machine until the control plane takes it: %v", err)
		wake(r.untidy)
	}
}

// wake leaves a value in a channel of capacity one, unless one is there.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
