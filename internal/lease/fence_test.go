package lease

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// accepting is an API server that takes every request.
type accepting struct{}

func (accepting) RoundTrip(*http.Request) (*http.Response, error) {
	return httptest.NewRecorder().Result(), nil
}

func TestOnlyAHolderThatRenewsMayWrite(t *testing.T) {
	simulate(t, "an agent", func(ctx context.Context, t *testing.T, s *server) {
		c := s.candidate(t, Agent)
		transport, err := rest.TransportFor(c.Fence(&rest.Config{Transport: accepting{}}))
		expectError(t, nil, err)
		// No context stops these, as none has been cancelled yet when a frozen process continues.
		send := func(method string) error {
			reply, err := transport.RoundTrip(httptest.NewRequest(method, "/", nil))
			if err != nil {
				return err
			}
			return reply.Body.Close()
		}
		expectError(t, ErrLost, send(http.MethodPost))
		expectError(t, nil, c.Hold(ctx, func(context.Context, bool) error {
			<-time.After(4 * duration)
			return send(http.MethodPost)
		}))
		expectError(t, ErrLost, send(http.MethodPatch))

		expectError(t, ErrLost, c.Hold(ctx, func(ctx context.Context, _ bool) error {
			s.change(func() { s.refusal = apierrors.NewServiceUnavailable("down") })
			<-time.After(renewDeadline)
			expectError(t, nil, ctx.Err())
			expectError(t, ErrLost, send(http.MethodDelete))
			expectError(t, nil, send(http.MethodGet))
			<-ctx.Done()
			return nil
		}))
	})
}
