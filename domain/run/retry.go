package run

import (
	"github.com/toolcrib/toolcrib/domain/event"
	"github.com/toolcrib/toolcrib/domain/refuse"
)

// Retry gives a failed or cancelled run another attempt, with the servers that it was dispatched with.
type Retry struct {
	Run string `json:"run"`
}

func (Retry) CommandType() string { return "run.retry" }

// Decide queues the run again, unless its content has expired.
func (c Retry) Decide(r *Run, expired bool) ([]event.Event, error) {
	switch {
	case r.State == "":
		return nil, NoSuchRun(c.Run)
	case r.State != Failed && r.State != Cancelled:
		return nil, refuse.Conflict("only a failed or cancelled run can be retried, and the state of %s is %s", c.Run, r.State)
	case !r.repeatable():
		return nil, refuse.Conflict("the run %s belongs to the command that started it: run that again", c.Run)
	case expired:
		return nil, refuse.Conflict("the prompt of the run %s has expired: start a new run", c.Run)
	}
	return []event.Event{Requeued{Reason: "retried by hand", ByHand: true}}, nil
}
