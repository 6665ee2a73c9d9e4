package lease

import (
	"net/http"
	"time"

	"k8s.io/client-go/rest"
)

// Fence returns a configuration whose writes fail with ErrLost unless the candidate has renewed the Lease in time.
// The context of Hold does not do: a process that was frozen goes on writing until its election notices.
func (c *Candidate) Fence(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{c, next} })
	return config
}

// fence is a transport, so it comes after any wait for the rate limiter.
type fence struct {
	candidate *Candidate
	next      http.RoundTripper
}

func (f fence) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet || f.candidate.holds() {
		return f.next.RoundTrip(r)
	}
	if r.Body != nil {
		_ = r.Body.Close() // as a transport must
	}
	return nil, ErrLost
}

// WrappedRoundTripper lets client-go reach the connections.
func (f fence) WrappedRoundTripper() http.RoundTripper { return f.next }

func (c *Candidate) holds() bool {
	renewed := c.renewed.Load()
	// The wall clock counts too, since the monotonic one stands still while a machine sleeps.
	return renewed != nil && max(time.Since(*renewed), time.Since(renewed.Round(0))) < renewDeadline
}
