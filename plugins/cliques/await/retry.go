package await

import (
	"context"
	"fmt"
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
	// giveUpAfter outlasts a restart of the API server. A pod that gets no answer for longer shows as failing, not as waiting.
	giveUpAfter = 15 * time.Minute
)

// retry repeats an attempt until it is done, and logs without flooding. An attempt reports each answer
// that it gets. When there have been only errors for giveUpAfter, the last is returned with the hint.
func retry(ctx context.Context, log *slog.Logger, hint string, attempt func(report func(string)) (done bool, err error)) error {
	var last string
	var loggedAt time.Time
	say := func(line string) {
		if line != last || time.Since(loggedAt) > repeatAfter {
			last, loggedAt = line, time.Now()
			log.InfoContext(ctx, line)
		}
	}
	answeredAt := time.Now()
	for {
		done, err := attempt(func(line string) {
			answeredAt = time.Now()
			say(line)
		})
		switch {
		case done:
			return nil
		case err == nil || ctx.Err() != nil:
		case time.Since(answeredAt) > giveUpAfter:
			return fmt.Errorf("gave up after %.0f minutes: %w; %s", giveUpAfter.Minutes(), err, hint)
		default:
			say("trying again: " + err.Error())
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait.Jitter(retryAfter, 1)):
		}
	}
}

// Name returns once a DNS name resolves. It fails if ctx ends first, or after giveUpAfter.
func Name(ctx context.Context, resolver *net.Resolver, name string, log *slog.Logger) error {
	const hint = "check that the pod of that name has started, and that this pod's dnsPolicy and NetworkPolicies let it use the cluster's DNS"
	return retry(ctx, log, hint, func(func(string)) (bool, error) {
		// The resolver's own words have a port that differs each time.
		if _, err := resolver.LookupHost(ctx, name); err != nil {
			return false, fmt.Errorf("waiting for the name %s to resolve", name)
		}
		return true, nil
	})
}
