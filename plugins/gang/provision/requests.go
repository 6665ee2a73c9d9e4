package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// errOutdated means that the cache is behind, and its catching up will bring another pass.
var errOutdated = errors.New("the pod no longer waits")

// askByRequest keeps one ProvisioningRequest for the gang's minimum. With fallBack, placeholders replace one that nobody answers.
func (r *reconciler) askByRequest(ctx context.Context, g *api.PodGang, requests []unstructured.Unstructured, fallBack bool) error {
	n, err := r.need(ctx, g)
	if err != nil || len(n) == 0 {
		return err
	}
	n = n.merged()
	rec, digest := recordOf(g), n.digest(g)
	switch left, err := r.quotaLeft(ctx, g, rec.Need != digest); {
	case err != nil:
		return err
	case left.holds(n):
	case asked(g):
		return r.withdraw(ctx, g)
	default:
		return nil
	}
	if rec.Need != digest {
		return r.save(ctx, g, record{Need: digest})
	}
	if rec.Reported == reasonGivenUp {
		return r.prune(ctx, g, requests, "")
	}

	name, now := rec.requestName(g), r.env.Clock.Now()
	var current state
	if i := slices.IndexFunc(requests, func(u unstructured.Unstructured) bool { return u.GetName() == name }); i >= 0 {
		current, err = stateOf(&requests[i], rec.Attempt, now)
	} else if err = r.prune(ctx, g, requests, name); err == nil {
		current, err = r.create(ctx, g, name, n)
	}
	switch {
	case errors.Is(err, errOutdated):
		return nil
	case err != nil:
		return err
	case current.reason == reasonUnanswered && fallBack && classOf(g) == defaultClass:
		if err := r.prune(ctx, g, requests, ""); err != nil {
			return err
		}
		return r.save(ctx, g, record{Placeholders: true})
	case current.reason != rec.Reported:
		return r.save(ctx, g, rec.in(current.reason, current.message))
	case !current.retryAt.IsZero() && !now.Before(current.retryAt):
		return r.save(ctx, g, rec.nextRequest())
	}
	return nil
}

func (r *reconciler) requests(ctx context.Context, g *api.PodGang) (requests []unstructured.Unstructured, served bool, err error) {
	if r.env.Clock.Now().Before(r.absentUntil) {
		return nil, false, nil
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(requestKind())
	switch err := r.env.Live.List(ctx, &list, childrenOf(g)...); {
	case kube.Absent(err):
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

// create writes the templates, and then the request. A refusal is a state, not an error.
func (r *reconciler) create(ctx context.Context, g *api.PodGang, name string, n need) (state, error) {
	refused := state{reason: reasonRefused}
	if len(n) > maxPodSets {
		refused.message = fmt.Sprintf("the %d waiting pods have %d different specs, and a ProvisioningRequest can hold at most %d; add nodes by other means", n.pods(), len(n), maxPodSets)
		return refused, nil
	}
	var objects []client.Object
	for i, s := range n {
		pod, err := r.inFull(ctx, s.sample)
		if err != nil {
			return state{}, err
		}
		objects = append(objects, newTemplate(g, templateName(name, i), inFlavor(pod, s.funded)))
	}
	request := newRequest(g, name, classOf(g), n)
	for _, obj := range append(objects, request) {
		err := kube.Refused("create", obj, client.IgnoreAlreadyExists(r.env.Client.Create(ctx, obj)))
		if kube.Rejected(err) && !kube.Denied(err) {
			refused.message = fmt.Sprintf("cannot request nodes from the autoscaler: %v", err)
			return refused, nil
		} else if err != nil {
			return state{}, err
		}
	}
	return stateOf(request, 0, r.env.Clock.Now())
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
