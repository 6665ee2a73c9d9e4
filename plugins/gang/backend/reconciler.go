package backend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// No watch tells of other projects' objects, so they are read again: after as
// long as the gang has lived, within these bounds, and at leisure once all is well.
const (
	soonestRetry = 2 * time.Second
	latestRetry  = 30 * time.Second
	resync       = 5 * time.Minute
)

// errTooEarly means that the gang is neither ready nor at fault, and a watch will tell when that changes.
var errTooEarly = errors.New("too early to hand the gang over")

type reconciler struct{ env engine.Env }

func (r reconciler) reconcile(ctx context.Context, key engine.Key) (engine.Result, error) {
	g := &api.PodGang{}
	if err := r.env.Client.Get(ctx, key, g); err != nil {
		return engine.Result{}, client.IgnoreNotFound(err)
	}
	if !r.env.Scope.CoversChild(g) || kube.Paused(g) || kube.Deleting(g) {
		return engine.Result{}, nil
	}
	name := g.Labels[api.LabelBackend]
	// A blocked gang's spec may lack the very constraint that it is blocked for.
	if _, blocked := g.Annotations[api.AnnotationBlocked]; blocked || name == "" {
		return engine.Result{}, r.report(ctx, g, nil)
	}

	var p problem
	switch err := r.handOver(ctx, podspec.Backend(name), g); {
	case err == nil:
		return engine.Result{RequeueAfter: resync}, r.report(ctx, g, map[string]string{api.AnnotationBackendReady: name})
	case errors.Is(err, errTooEarly):
		return engine.Result{RequeueAfter: latestRetry}, r.report(ctx, g, nil)
	case errors.As(err, &p):
		retry := min(max(r.env.Clock.Since(g.CreationTimestamp.Time), soonestRetry), latestRetry)
		return engine.Result{RequeueAfter: retry}, r.report(ctx, g, map[string]string{api.AnnotationBackendProblem: kube.Shorten(p.Error())})
	default:
		return engine.Result{}, err
	}
}

// handOver writes the group object, and returns nil if the scheduler may have the pods.
func (r reconciler) handOver(ctx context.Context, name podspec.Backend, object *api.PodGang) error {
	b := backends()[name]
	if b == nil {
		return problemf("label %s is %q; make it kai, volcano, coscheduling or native, or remove it", api.LabelBackend, name)
	}
	kind, remedy := b.kind()
	live, err := read(ctx, r.env.Live, kind, object.Namespace, object.GroupName())
	switch {
	case errors.Is(err, errNotServed):
		return problemf("the back end %s needs the CRD or API podgroups.%s, version %s, which this cluster does not serve; %s, or create the job without a schedulerName and annotation %s",
			name, kind.Group, kind.Version, remedy, podspec.KeyBackend)
	case err != nil && !errors.Is(err, errNoObject):
		return err
	case live != nil && !ownedByNamesake(live, api.Kind, object.Name):
		return problemf("%s already exists and does not belong to this gang; delete it, or give the job another name", kube.Ref(live))
	}
	g, err := r.observe(ctx, object)
	if err != nil {
		return err
	}
	wanted, err := b.translate(g)
	if err != nil {
		return err
	}

	if live == nil {
		live = wanted.create(kind, object)
		err = r.env.Client.Create(ctx, live, strict)
	} else {
		before := live.DeepCopy()
		if wanted.update(live, object); !equality.Semantic.DeepEqual(before, live) {
			err = r.env.Client.Patch(ctx, live, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), strict)
		}
	}
	if kube.Rejected(err) && !kube.Denied(err) {
		err = problemf("the API server rejected %s; fix the error, or %s: %v", kube.Ref(live), remedy, err)
	}
	// A closed queue, say, is also why the write is refused, and the better explanation.
	return cmp.Or(b.check(ctx, r.env.Live, g), kube.Refused("write", live, err))
}

func (r reconciler) observe(ctx context.Context, object *api.PodGang) (gang, error) {
	g := gang{PodGang: object}
	groups, err := members.Of(ctx, r.env.Client, object)
	if err != nil {
		return g, err
	}
	g.gated = kube.Filter(slices.Concat(groups...), func(pod *corev1.Pod) bool { return podspec.Gated(&pod.Spec) && !kube.Deleting(pod) })
	binding := &topologyapi.ClusterTopologyBinding{}
	if name := bindingForKAI(object); name != "" && r.env.Watches(binding) {
		if err := r.env.Client.Get(ctx, client.ObjectKey{Name: name}, binding); err == nil {
			g.binding = binding
		} else if client.IgnoreNotFound(err) != nil {
			return g, fmt.Errorf("read ClusterTopologyBinding %s: %w", name, err)
		}
	}
	return g, nil
}

// report replaces what the gang says to admission, which then writes the status and the event.
func (r reconciler) report(ctx context.Context, g *api.PodGang, outcome map[string]string) error {
	annotations := kube.Merge(kube.Without(g.Annotations, api.AnnotationBackendReady, api.AnnotationBackendProblem), outcome)
	if maps.Equal(annotations, g.Annotations) {
		return nil
	}
	changed := g.DeepCopy()
	changed.Annotations = annotations
	// The lock keeps an outcome on one spec from being attached to the next.
	err := r.env.Client.Patch(ctx, changed, client.MergeFromWithOptions(g, client.MergeFromWithOptimisticLock{}))
	return kube.Refused("annotate", g, client.IgnoreNotFound(err))
}
