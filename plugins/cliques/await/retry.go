package await

import (
	"context"
	"log/slog"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// retryAfter, with its jitter, keeps the promise of a start within a second even just after an outage.
	retryAfter = 400 * time.Millisecond
	// repeatAfter is when the same line is logged again, so that the end of a log always says what is awaited.
	repeatAfter = time.Minute
)

// retry repeats an attempt until it is done, and logs its reports and errors without flooding.
func retry(ctx context.Context, log *slog.Logger, attempt func(report func(string)) (done bool, err error)) error {
	var last string
	var loggedAt time.Time
	report := func(line string) {
		if line != last || time.Since(loggedAt) > repeatAfter {
			last, loggedAt = line, time.Now()
			log.InfoContext(ctx, line)
		}
	}
	for {
		done, err := attempt(report)
		if done {
			return nil
		}
		if err != nil && ctx.Err() == nil {
			report("trying again: " + err.Error())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait.Jitter(retryAfter, 1)):
		}
	}
}

// Name returns once a DNS name resolves, or with an error if ctx ends first.
func Name(ctx context.Context, resolver *net.Resolver, name string, log *slog.Logger) error {
	return retry(ctx, log, func(report func(string)) (bool, error) {
		_, err := resolver.LookupHost(ctx, name)
		if err != nil {
			report("waiting for the name " + name + " to resolve")
		}
		return err == nil, nil
	})
}
