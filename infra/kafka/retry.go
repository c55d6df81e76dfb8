package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	// requestTimeout bounds one request, so that a broker that hangs is left for its successor.
	requestTimeout = 5 * time.Second
	// Patience is how long a request is tried again. Kafka replaces a dead leader in about half of it.
	Patience = 20 * time.Second

	retryPause = 100 * time.Millisecond
)

// retry returns the last failure if try has not succeeded by the end of ctx or of Patience.
func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	var last error
	for {
		err := try(ctx)
		if err == nil || lasting(err) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !Pause(ctx, retryPause) {
			return last
		}
	}
}

// lasting reports whether an error will stay until somebody mends its cause.
func lasting(err error) bool {
	if code, ok := errors.AsType[kafkago.Error](err); ok {
		return !code.Temporary() && code != kafkago.BrokerNotAvailable && code != kafkago.ReplicaNotAvailable && code != kafkago.Unknown
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return distrusted || errors.Is(err, errClosed)
}

// Pause waits, and reports whether ctx is still alive.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
