// Package provision asks the node autoscaler, which does not see gated pods, for
// the capacity that a gang's minimum lacks. It does so by ProvisioningRequest.
package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// poll is how often a request is read, since no watch can outlast its CRD.
	poll = 15 * time.Second
	// rediscover is how long the kind is taken to be absent once it was.
	rediscover = 5 * time.Minute
)

// errOutdated means that the cache is behind, and its catching up will bring another pass.
var errOutdated = errors.New("the pod no longer waits")

// Rules is all that the controller may do, besides watching gangs and pods.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(api.Group, "podgangs", "patch"),
		kube.Rule(api.Group, "podgangs/finalizers", "update"),
		kube.Rule("", "pods", "get"),
		kube.Rule("", "podtemplates", "list create delete"),
		kube.Rule(group, "provisioningrequests", "list create delete"),
	}
}

// Controller keeps one request for each gang that lacks capacity.
func Controller(env engine.Env) engine.Controller {
	r := &reconciler{env: env}
	return engine.Controller{
		Name: "provision",
		// One, so that absentUntil needs no lock and is learnt once.
		Workers: 1,
		Watches: []engine.Watch{{Object: &api.PodGang{}, Keys: func(ctx context.Context, obj client.Object) []engine.Key {
			if g, ok := obj.(*api.PodGang); ok && (lacksRoom(g) || asked(g)) {
				return engine.OwnKey(ctx, g)
			}
			return nil
		}}},
		Reconcile: r.reconcile,
	}
}

func waitsFor(g *api.PodGang, reasons ...api.Reason) bool {
	c := meta.FindStatusCondition(g.Status.Conditions, api.ConditionScheduled)
	return c != nil && c.Status == metav1.ConditionFalse && slices.Contains(reasons, api.Reason(c.Reason))
}

func lacksRoom(g *api.PodGang) bool {
	return waitsFor(g, api.ReasonWaitingForCapacity, api.ReasonNeverFits)
}

// onItsWay gangs keep their request, which guards the new nodes from being scaled down.
func onItsWay(g *api.PodGang) bool {
	return waitsFor(g, api.ReasonWaitingForTurn, api.ReasonReleased, api.ReasonWaitingForClaims, api.ReasonPreempting, api.ReasonRolledBack, api.ReasonPodsMissing)
}

func asked(g *api.PodGang) bool { return metav1.HasAnnotation(g.ObjectMeta, annotationRecord) }

type reconciler struct {
	env engine.Env
	// absentUntil spares the discovery calls that each use of an unknown kind would make.
	absentUntil time.Time
}

func (r *reconciler) reconcile(ctx context.Context, key engine.Key) (engine.Result, error) {
	g := &api.PodGang{}
	if err := r.env.Client.Get(ctx, key, g); err != nil {
		return engine.Result{}, client.IgnoreNotFound(err)
	}
	class := cmp.Or(g.Annotations[podspec.AnnotationProvisioningClass], defaultClass)
	switch {
	case !r.env.Scope.CoversChild(g) || kube.Paused(g) || kube.Deleting(g) || onItsWay(g):
		return engine.Result{}, nil
	case lacksRoom(g) && class != noClass:
		return r.ask(ctx, g, class)
	case asked(g):
		return engine.Result{}, r.withdraw(ctx, g)
	default:
		return engine.Result{}, nil
	}
}

func (r *reconciler) ask(ctx context.Context, g *api.PodGang, class string) (engine.Result, error) {
	requests, served, err := r.requests(ctx, g)
	if err != nil || !served {
		return engine.Result{RequeueAfter: rediscover}, err
	}
	again := engine.Result{RequeueAfter: poll}
	n, err := r.need(ctx, g)
	if err != nil || len(n) == 0 {
		return again, err
	}
	if affordable, err := r.affordable(ctx, g, n); err != nil || !affordable {
		return again, err
	}
	rec := recordOf(g)
	if digest := n.digest(g, class); rec.Need != digest {
		return again, r.save(ctx, g, record{Need: digest})
	}

	name := rec.requestName(g)
	var now state
	if i := slices.IndexFunc(requests, func(u unstructured.Unstructured) bool { return u.GetName() == name }); i >= 0 {
		now, err = stateOf(&requests[i], rec.Attempt)
	} else if err = r.prune(ctx, g, requests, name); err == nil {
		now, err = r.create(ctx, g, name, class, n)
	}
	switch {
	case errors.Is(err, errOutdated):
		return again, nil
	case err != nil:
		return again, err
	case now.reason != rec.Reported:
		return again, r.report(ctx, g, rec, now)
	case !now.retryAt.IsZero() && !r.env.Clock.Now().Before(now.retryAt):
		return again, r.save(ctx, g, record{Need: rec.Need, Attempt: rec.Attempt + 1})
	}
	return again, nil
}

// affordable reports whether the namespace's quota could use these nodes beside those that its
// other gangs have asked for. A gang that waits holds no quota, so each by itself would seem to fit.
func (r *reconciler) affordable(ctx context.Context, g *api.PodGang, n need) (bool, error) {
	var quotas corev1.ResourceQuotaList
	var gangs api.PodGangList
	if err := r.env.Client.List(ctx, &quotas, client.InNamespace(g.Namespace)); err != nil || len(quotas.Items) == 0 || asked(g) {
		return true, err
	}
	if err := r.env.Client.List(ctx, &gangs, client.InNamespace(g.Namespace)); err != nil {
		return false, err
	}
	for _, other := range kube.Pointers(gangs.Items) {
		// One that the autoscaler has failed before must not keep the others from asking.
		if asked(other) && recordOf(other).Attempt == 0 {
			theirs, err := r.need(ctx, other)
			if err != nil {
				return false, err
			}
			n = slices.Concat(n, theirs)
		}
	}
	limits := kube.Pointers(quotas.Items)
	return n.cost(limits).Exceeds(quota.Unused(limits)) == nil, nil
}

// withdraw deletes all that the gang asked with, and the record last.
func (r *reconciler) withdraw(ctx context.Context, g *api.PodGang) error {
	requests, _, err := r.requests(ctx, g)
	if err != nil {
		return err
	}
	if err := r.prune(ctx, g, requests, ""); err != nil {
		return err
	}
	return r.save(ctx, g, record{})
}

func (r *reconciler) requests(ctx context.Context, g *api.PodGang) (requests []unstructured.Unstructured, served bool, err error) {
	if r.env.Clock.Now().Before(r.absentUntil) {
		return nil, false, nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(requestKind())
	switch err := r.env.Live.List(ctx, &list, childrenOf(g)...); {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		r.absentUntil = r.env.Clock.Now().Add(rediscover)
		return nil, false, nil
	case err != nil:
		return nil, false, fmt.Errorf("list the ProvisioningRequests of gang %s: %w", g.Name, err)
	}
	return list.Items, true, nil
}

func childrenOf(g *api.PodGang) []client.ListOption {
	return []client.ListOption{client.InNamespace(g.Namespace), client.MatchingLabels{labelGang: string(g.UID)}}
}

func (r *reconciler) need(ctx context.Context, g *api.PodGang) (need, error) {
	members := map[string]*corev1.Pod{}
	for _, role := range g.Spec.PodGroups {
		for _, ref := range role.PodReferences {
			pod := &corev1.Pod{}
			if err := r.env.Client.Get(ctx, client.ObjectKey(ref), pod); client.IgnoreNotFound(err) != nil {
				return nil, fmt.Errorf("read pod %s: %w", ref.Name, err)
			}
			if pod.Namespace == g.Namespace {
				members[pod.Name] = pod
			}
		}
	}
	return needOf(g, members), nil
}

// create writes the templates, and then the request. A refusal is a state, not an error.
func (r *reconciler) create(ctx context.Context, g *api.PodGang, name, class string, n need) (state, error) {
	refused := state{reason: "ProvisioningRefused", warning: true}
	if len(n) > maxPodSets {
		refused.message = fmt.Sprintf("the %d waiting pods are of %d kinds, and a ProvisioningRequest holds %d; add nodes by other means", n.pods(), len(n), maxPodSets)
		return refused, nil
	}
	var objects []client.Object
	for i, s := range n {
		pod, err := r.inFull(ctx, s.sample)
		if err != nil {
			return state{}, err
		}
		objects = append(objects, newTemplate(g, templateName(name, i), pod))
	}
	request := newRequest(g, name, class, n)
	for _, obj := range append(objects, request) {
		err := kube.Refused("create", obj, client.IgnoreAlreadyExists(r.env.Client.Create(ctx, obj)))
		if kube.Rejected(err) && !kube.Denied(err) {
			refused.message = fmt.Sprintf("cannot ask the node autoscaler; correct what the server names: %v", err)
			return refused, nil
		} else if err != nil {
			return state{}, err
		}
	}
	return stateOf(request, 0)
}

// inFull reads a pod again, since the cache has dropped what a valid template needs, such as the images.
func (r *reconciler) inFull(ctx context.Context, sample *corev1.Pod) (*corev1.Pod, error) {
	if sample.Name == "" {
		return sample, nil
	}
	pod := &corev1.Pod{}
	if err := r.env.Live.Get(ctx, client.ObjectKeyFromObject(sample), pod); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read pod %s: %w", sample.Name, err)
	}
	if pod.UID != sample.UID || !podspec.Gated(&pod.Spec) {
		return nil, errOutdated
	}
	return pod, nil
}

// prune deletes the requests, and then the templates but for those of the request that is about to be made.
func (r *reconciler) prune(ctx context.Context, g *api.PodGang, requests []unstructured.Unstructured, next string) error {
	var templates corev1.PodTemplateList
	if err := r.env.Live.List(ctx, &templates, childrenOf(g)...); err != nil {
		return fmt.Errorf("list the PodTemplates of gang %s: %w", g.Name, err)
	}
	var stale []client.Object
	for _, request := range kube.Pointers(requests) {
		stale = append(stale, request)
	}
	for _, template := range kube.Pointers(templates.Items) {
		if !strings.HasPrefix(template.Name, next+"-") {
			stale = append(stale, template)
		}
	}
	for _, obj := range stale {
		if err := kube.Delete(ctx, r.env.Client, obj); err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciler) report(ctx context.Context, g *api.PodGang, rec record, now state) error {
	rec.Reported = now.reason
	if err := r.save(ctx, g, rec); err != nil {
		return err
	}
	eventType := corev1.EventTypeNormal
	if now.warning {
		eventType = corev1.EventTypeWarning
	}
	r.env.Events.Record(ctx, g, eventType, now.reason, now.message)
	return nil
}

// save writes the record, or removes it if it is empty. The write brings the next pass.
func (r *reconciler) save(ctx context.Context, g *api.PodGang, rec record) error {
	changed := g.DeepCopy()
	metav1.SetMetaDataAnnotation(&changed.ObjectMeta, annotationRecord, rec.String())
	if rec == (record{}) {
		delete(changed.Annotations, annotationRecord)
	}
	err := r.env.Client.Patch(ctx, changed, client.MergeFromWithOptions(g, client.MergeFromWithOptimisticLock{}))
	return kube.Refused("annotate", g, client.IgnoreNotFound(err))
}
