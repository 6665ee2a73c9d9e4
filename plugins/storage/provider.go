package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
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

// call returns the calls that succeeded, and the first failure. It goes on past
// a pod's label that the array turns down, which says nothing about the next one.
func (p *provider) call(ctx context.Context, conn *cmi.Client, rt *api.ResourceTopology, calls []plan.Call) (done []plan.Call, failure error) {
	for _, call := range calls {
		err := p.callOnce(ctx, conn, rt, call)
		if err == nil {
			done = append(done, call)
			continue
		}
		p.verified.Clear()
		// A refusal is not retried, so it must not hide a failure that would be.
		if failure == nil || (reasonOf(failure) == api.ReasonRefused && reasonOf(err) != api.ReasonRefused) {
			failure = fmt.Errorf("%s: %w", call.Reference, err)
		}
		if call.Kind == api.KindVolume || silent(err) || ctx.Err() != nil {
			break
		}
	}
	return done, failure
}

func (p *provider) callOnce(ctx context.Context, conn *cmi.Client, rt *api.ResourceTopology, call plan.Call) error {
	label := cmi.Label{Volume: rt.Spec.VolumeHandle, Kind: call.Kind, Namespace: call.Namespace, Name: call.Name}
	if !call.Delete {
		return conn.Create(ctx, label, p.clusterName)
	}
	err := conn.Delete(ctx, label)
	// A label that the provider can neither create nor delete is not there.
	if cmi.CodeOf(err) == codes.NotFound || (cmi.CodeOf(err) == codes.InvalidArgument && !slices.Contains(rt.Status.Tags, call.Tag)) {
		return nil
	}
	return err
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
