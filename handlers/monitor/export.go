package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/toolcrib/toolcrib/domain/refuse"
	"github.com/toolcrib/toolcrib/infra/eventlog"
	"github.com/toolcrib/toolcrib/infra/otlp"
	"github.com/toolcrib/toolcrib/infra/wait"
)

const (
	// exportPause lets spans gather, so that a request carries many.
	exportPause = 500 * time.Millisecond
	// longestPause is between tries while the endpoint is away.
	longestPause = 30 * time.Second
	// lastChance is how long a node that is stopping goes on exporting.
	lastChance = 3 * time.Second
	// requestSpans keeps a request well under the 4 MiB that collectors take by default.
	requestSpans = 2000
)

// exporter follows the log, which is thus its queue: while the endpoint is away it only falls behind.
type exporter struct {
	log     *eventlog.Log
	to      *otlp.Exporter
	logger  zerolog.Logger
	cursor  int64
	trouble string // as last logged
}

// ExportSpans sends a span for each call and attempt that ends on this node from now on. Every
// node sees every commit, so each sends only those that it wrote itself.
func ExportSpans(log *eventlog.Log, to *otlp.Exporter, logger zerolog.Logger) (stop func() error, err error) {
	e := &exporter{log: log, to: to, logger: logger}
	if e.cursor, err = log.Cursor(); err != nil {
		return nil, err
	}
	grew, unwatch := log.Watch(eventlog.Topic{})
	ctx, cancel := context.WithCancel(context.Background())
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for last := false; !last; {
			select {
			case <-grew:
			case <-stopping:
			}
			select {
			case <-time.After(exportPause):
			case <-stopping:
				last = true
			}
			e.report(e.catchUp(ctx))
		}
	}()
	return func() error {
		defer time.AfterFunc(lastChance, cancel).Stop()
		close(stopping)
		<-stopped
		unwatch()
		cancel()
		return nil
	}, nil
}

func (e *exporter) catchUp(ctx context.Context) error {
	for {
		commits, next, err := e.log.Since(e.cursor)
		if err != nil || len(commits) == 0 {
			return err
		}
		if err := e.log.CatchUp(ctx); err != nil {
			return err
		}
		t := tracer{views: e.log.Views, attempts: map[attemptKey]*attempt{}}
		for _, c := range commits {
			if e.log.Wrote(c) {
				e.report(t.take(c))
			}
		}
		for spans := range slices.Chunk(t.spans, requestSpans) {
			if err := e.send(ctx, spans); err != nil {
				return err
			}
		}
		e.cursor = next
	}
}

// send drops spans that the endpoint refuses for good. It fails only when ctx ends.
func (e *exporter) send(ctx context.Context, spans []*span) error {
	for pause := exportPause; ; pause = min(2*pause, longestPause) {
		err := e.to.Send(ctx, spans)
		if e.report(err); err == nil {
			e.trouble = ""
		}
		if refuse.KindOf(err) != refuse.KindUnavailable {
			return nil
		}
		if !wait.For(ctx, pause) {
			return ctx.Err()
		}
	}
}

func (e *exporter) report(err error) {
	if err != nil && err.Error() != e.trouble {
		e.trouble = err.Error()
		e.logger.Warn().Err(err).Msg("spans are not getting through")
	}
}
