package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// observed is a job that has opted in, and its children.
type observed struct {
	// object is whole, and typed has the fields that the adapter knows.
	object, typed client.Object
	// unreadable is why typed is incomplete, or nil.
	unreadable error
	standing   adapter.Standing
	kueue      adapter.Kueue
	// off says that Grove adopts nothing in this cluster, whatever the job's templates say.
	off  bool
	pods []*corev1.Pod
	// gangs is nil if the user may not read them.
	gangs map[string]*gangapi.PodGang
}

// Names lists the jobs that have opted in.
func (k Kind) Names(ctx context.Context, reader client.Reader, namespace string) (names []string, err error) {
	jobs, err := k.listJobs(ctx, reader, job.Query{Namespace: namespace})
	for _, o := range jobs {
		names = append(names, o.object.GetName())
	}
	return names, err
}

// View reads the jobs that have opted in and their children, with one request for each kind.
func (k Kind) View(ctx context.Context, reader client.Reader, q job.Query, _ time.Time) ([]*view.Job, error) {
	jobs, err := k.listJobs(ctx, reader, q)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	if err := k.readChildren(ctx, reader, q, jobs); err != nil {
		return nil, fmt.Errorf("list the jobs' children: %w", err)
	}
	if err := noteIfOff(ctx, reader, jobs); err != nil {
		return nil, err
	}
	var views []*view.Job
	kueueInstalled := sync.OnceValues(func() (bool, error) { return kube.KueueInstalled(ctx, reader) })
	for _, o := range jobs {
		if o.kueue, err = adapter.KueueFor(o.object, kueueInstalled); err != nil {
			return nil, err
		}
		if (o.kueue.Alone || o.off) && o.standing != adapter.Adopted && q.Name == "" {
			// It has never been Grove's, so job delete --all must not reach it.
			continue
		}
		// Events take requests of their own, which a list of jobs must not make for each.
		lastWarning := func(time.Time) *corev1.Event { return nil }
		if q.Name != "" {
			lastWarning = func(since time.Time) *corev1.Event { return readWarning(ctx, reader, o.object, since) }
		}
		views = append(views, k.viewOf(o, lastWarning))
	}
	return views, nil
}

func (k Kind) listJobs(ctx context.Context, reader client.Reader, q job.Query) (jobs []*observed, err error) {
	list := k.adapter.NewList()
	if k.adapter.Served == nil && !clientgoscheme.Scheme.Recognizes(k.adapter.GroupVersionKind) {
		// The adapter's type would drop fields from what -o yaml prints.
		list = &unstructured.UnstructuredList{}
		list.GetObjectKind().SetGroupVersionKind(k.adapter.GroupVersion().WithKind(k.kind() + "List"))
	}
	if err := reader.List(ctx, list, q.ListOptions()...); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		o := &observed{}
		o.object, _ = item.(client.Object)
		o.object.GetObjectKind().SetGroupVersionKind(k.adapter.GroupVersionKind)
		if o.typed, o.unreadable = k.decode(o.object); o.unreadable == nil {
			o.standing = k.all.Standing(k.adapter, o.typed)
		} else if adapter.OptsIn(o.object) {
			o.standing = adapter.Ungated
		}
		if o.standing != adapter.Foreign {
			jobs = append(jobs, o)
		} else if q.Name != "" {
			return k.noJob(o.object)
		}
		return nil
	})
	return jobs, err
}

// noJob explains an object that has the name which was asked for.
func (k Kind) noJob(obj client.Object) error {
	reason := fmt.Sprintf("has not opted in; to schedule it as a gang, label its manifest %s=true and create it again with kubectl grove job create -f", adapter.LabelGang)
	if parent := k.all.Kinds().ControllerOf(obj); parent != "" {
		reason = "is part of job " + parent
	} else if adapter.Exempt(obj.GetNamespace()) {
		reason = "is in a system namespace, which Grove does not manage"
	}
	return fmt.Errorf("job %q %w in namespace %s: the %s of that name %s", obj.GetName(), job.ErrNotFound, obj.GetNamespace(), k.kind(), reason)
}

func (k Kind) readChildren(ctx context.Context, reader client.Reader, q job.Query, jobs []*observed) error {
	var (
		pods      corev1.PodList
		gangs     gangapi.PodGangList
		podsErr   error
		listing   sync.WaitGroup
		podLabels []map[string]string
		names     []string
	)
	for _, o := range jobs {
		// Whether pods are labelled with their job's UID can be told only from the pods.
		manifest := kube.Copy(o.typed)
		manifest.SetUID("")
		described, _ := k.adapter.Describe(manifest, nil) // the view reports the error
		podLabels, names = append(podLabels, described.PodLabels), append(names, o.object.GetName())
	}
	listing.Go(func() {
		podsErr = q.List(ctx, reader, &pods, client.MatchingLabelsSelector{Selector: covering(podLabels)})
	})
	gangsErr := q.List(ctx, reader, &gangs, job.GangsOf(reader, names))
	if listing.Wait(); podsErr != nil || gangsErr != nil && !kube.Unavailable(gangsErr) {
		return cmp.Or(podsErr, gangsErr)
	}

	byID, byUID := map[client.ObjectKey]*observed{}, map[types.UID]*observed{}
	for _, o := range jobs {
		byID[client.ObjectKey{Namespace: o.object.GetNamespace(), Name: k.adapter.ID(o.typed)}], byUID[o.object.GetUID()] = o, o
		if !kube.Denied(gangsErr) {
			o.gangs = map[string]*gangapi.PodGang{}
		}
	}
	for _, pod := range kube.Pointers(pods.Items) {
		if o := byID[client.ObjectKey{Namespace: pod.Namespace, Name: k.idOf(pod)}]; o != nil && k.idOf(pod) != "" {
			o.pods = append(o.pods, pod)
		}
	}
	for _, gang := range kube.Pointers(gangs.Items) {
		if o := byUID[gang.Job()]; o != nil {
			o.gangs[gang.Name] = gang
		}
	}
	return nil
}

// idOf is empty for a pod that bears the mark of another kind.
func (k Kind) idOf(pod *corev1.Pod) string {
	if mark := pod.Labels[adapter.LabelAdopted]; mark != "" && mark != k.adapter.Name() {
		return ""
	}
	return k.adapter.IDOf(pod)
}

// covering is one selector for all that any of several selects: it asks for the keys, and the values, that they share.
func covering(selectors []map[string]string) labels.Selector {
	shared := labels.NewSelector()
	for key, value := range selectors[0] {
		operator, values := selection.Equals, []string{value}
		if slices.ContainsFunc(selectors, func(other map[string]string) bool { return other[key] != value }) {
			operator, values = selection.Exists, nil
		}
		lacking := slices.ContainsFunc(selectors, func(other map[string]string) bool { _, has := other[key]; return !has })
		if requirement, err := labels.NewRequirement(key, operator, values); err == nil && !lacking {
			shared = shared.Add(*requirement)
		}
	}
	return shared
}

// reasonFailedCreate is the event by which Kubernetes' controllers say that a pod was refused.
const reasonFailedCreate = "FailedCreate"

// readWarning returns the latest warning about a job, or about the child that makes its pods, or nil.
// Events only add to a finding, so a user who cannot read them goes without.
func readWarning(ctx context.Context, reader client.Reader, obj client.Object, since time.Time) *corev1.Event {
	var list corev1.EventList
	if reader.List(ctx, &list, client.InNamespace(obj.GetNamespace()), client.MatchingFields{"type": corev1.EventTypeWarning}) != nil {
		return nil
	}
	events := kube.Filter(kube.Pointers(list.Items), func(e *corev1.Event) bool { return !kube.LastSeen(e).Before(since) })
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return kube.LastSeen(b).Compare(kube.LastSeen(a)) })
	asked := sets.New[types.UID]()
	for _, event := range events {
		switch about := event.InvolvedObject; {
		case about.UID == obj.GetUID():
			return event
		case event.Reason == reasonFailedCreate && strings.HasPrefix(about.Name, obj.GetName()) && !asked.Has(about.UID):
			child := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: about.APIVersion, Kind: about.Kind}}
			if reader.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: about.Name}, child) == nil && metav1.IsControlledBy(child, obj) {
				return event
			}
			asked.Insert(about.UID)
		}
	}
	return nil
}
