package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"

	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/cmi"
	"github.com/kubectl-grove/grove/plugins/storage/plan"
)

// provider makes a plan's calls.
type provider struct {
	config      cmi.Config
	clusterName string
	// verified holds the names that the provider has answered to since its last failure, after which another may be listening.
	verified sync.Map
}

func newProvider(s settings, metrics prometheus.Registerer) *provider {
	calls := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "grove_storage_provider_calls_total", Help: "Calls to the label provider, by how they ended.",
	}, []string{"method", "code"})
	return &provider{clusterName: s.clusterName, config: cmi.Config{
		Socket: s.socket, Timeout: s.timeout,
		Observe: func(method string, code codes.Code) { calls.WithLabelValues(method, code.String()).Inc() },
	}}
}

// verify checks that the provider of this name is listening.
func (p *provider) verify(ctx context.Context, conn *cmi.Client, name string) error {
	if _, known := p.verified.Load(name); known {
		return nil
	}
	if err := conn.Verify(ctx, name); err != nil {
		return err
	}
	p.verified.Store(name, true)
	return nil
}

// labeller is the part of cmi.Client that changes the array.
type labeller interface {
	Create(ctx context.Context, label cmi.Label, cluster string) error
	Delete(ctx context.Context, label cmi.Label) error
}

// outcome is what came of a batch.
type outcome struct {
	done, failed []plan.Call
	// void are the calls that cannot have changed the array: they were refused, or never made.
	void []plan.Call
	// failure is the gravest.
	failure error
}

// call goes on past a label that the array turns down, which says nothing about the next one.
func (p *provider) call(ctx context.Context, conn labeller, handle string, calls []plan.Call) (o outcome) {
	for i, call := range calls {
		err := p.callOnce(ctx, conn, handle, call)
		if err == nil {
			o.done = append(o.done, call)
			continue
		}
		p.verified.Clear()
		o.failed, o.failure = append(o.failed, call), graver(o.failure, fmt.Errorf("%s: %w", call.Reference, err))
		if reasonOf(err) == api.ReasonRefused {
			o.void = append(o.void, call)
		}
		if call.CreatesVolume() || silent(err) || ctx.Err() != nil {
			o.void = append(o.void, calls[i+1:]...)
			break
		}
	}
	return o
}

func (p *provider) callOnce(ctx context.Context, conn labeller, handle string, call plan.Call) error {
	label := cmi.Label{Volume: handle, Kind: call.Kind, Namespace: call.Namespace, Name: call.Name}
	if !call.Delete {
		return conn.Create(ctx, label, p.clusterName)
	}
	if err := conn.Delete(ctx, label); cmi.CodeOf(err) != codes.NotFound {
		return err
	}
	return nil
}

// graver picks the failure that decides what comes next, or else the earlier. A refusal
// is not retried, so it must not hide a failure that would be; and nothing may hide silence.
func graver(earlier, later error) error {
	weight := func(failure error) int {
		switch {
		case failure == nil:
			return 0
		case reasonOf(failure) == api.ReasonRefused:
			return 1
		case !silent(failure):
			return 2
		default:
			return 3
		}
	}
	if weight(later) > weight(earlier) {
		return later
	}
	return earlier
}

// reasonOf names a failure of the provider in the words of the condition.
func reasonOf(failure error) string {
	switch code := cmi.CodeOf(failure); {
	case errors.Is(failure, cmi.ErrMismatch):
		return api.ReasonMismatch
	case code == codes.Unavailable:
		return api.ReasonUnreachable
	case code == codes.DeadlineExceeded:
		return api.ReasonTimeout
	case code == codes.InvalidArgument:
		return api.ReasonRefused
	default:
		return api.ReasonFailed
	}
}

// silent reports whether the provider gave no answer, so that further calls would only wait too.
func silent(failure error) bool {
	return reasonOf(failure) == api.ReasonUnreachable || reasonOf(failure) == api.ReasonTimeout
}
