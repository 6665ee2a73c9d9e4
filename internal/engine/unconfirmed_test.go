package engine

import (
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// failing answers every write with an error, and the first read too. Then it has the pod at a version, or else not at all.
type failing struct {
	obliging
	err     error
	version string
	reads   *atomic.Int32
	// back is when reads work again.
	back time.Time
}

func (f failing) Create(context.Context, client.Object, ...client.CreateOption) error { return f.err }
func (f failing) Delete(context.Context, client.Object, ...client.DeleteOption) error { return f.err }

func (failing) GroupVersionKindFor(runtime.Object) (schema.GroupVersionKind, error) {
	return corev1.SchemeGroupVersion.WithKind("Pod"), nil
}

func (f failing) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if f.reads.Add(1) == 1 || time.Now().Before(f.back) {
		return f.err
	}
	if found, ok := list.(*metav1.PartialObjectMetadataList); ok && f.version != "" {
		found.Items = []metav1.PartialObjectMetadata{{ObjectMeta: podAt(f.version).ObjectMeta}}
	}
	return nil
}

func TestAKeyWaitsForAWriteWhoseReplyWasLost(t *testing.T) {
	lost := &url.Error{Err: errors.New("connection reset")}
	tests := map[string]struct {
		err     error
		deletes bool
		stored  string
		waits   bool
		outage  time.Duration
	}{
		"a reply that broke off":       {err: errors.New("stream error"), stored: "7", waits: true},
		"a create before an outage":    {err: lost, stored: "7", waits: true, outage: 2 * catchUpLimit},
		"a create that was stored":     {err: lost, stored: "7", waits: true},
		"a create that timed out":      {err: apierrors.NewTimeoutError("late", 0), stored: "7", waits: true},
		"a create that was refused":    {err: apierrors.NewTooManyRequests("later", 0), stored: "7"},
		"a delete that was stored":     {err: lost, deletes: true, waits: true},
		"a delete that was not stored": {err: lost, deletes: true, stored: "5"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := failing{err: tc.err, version: tc.stored, reads: &atomic.Int32{}, back: time.Now().Add(tc.outage)}
				var retried atomic.Bool
				e, _ := newEngine(false, func(ctx context.Context, e *Engine, pass int) (Result, error) {
					switch c := (trackedClient{server, e}); {
					case pass > 1:
						retried.Store(true)
						return Result{}, nil
					case tc.deletes:
						return Result{}, c.Delete(ctx, podAt("5"))
					default:
						return Result{}, c.Create(ctx, podAt(""))
					}
				})
				e.live, e.cached = server, server
				e.tracker.saw(podAt("5"), false)
				go e.Run(t.Context())
				<-time.After(tc.outage + time.Second)
				expect(t, tc.waits, !retried.Load())
				e.tracker.saw(podAt("7"), tc.deletes)
				<-time.After(time.Second)
				expect(t, true, retried.Load())
			})
		})
	}
}
