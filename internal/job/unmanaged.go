package job

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Unmanaged is a workload that is no job of Grove's. All that is known of it comes from its pods.
type Unmanaged struct {
	workload.Owner
	Namespace string
	// Pods leaves out those that have finished, and GPUs counts what they hold.
	Pods view.Count
	GPUs int64
	// Created is when its oldest pod was.
	Created time.Time
}

// Object stands for the workload, which is never read.
func (u *Unmanaged) Object() client.Object {
	obj := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: u.Namespace, Name: u.Name}}
	obj.SetGroupVersionKind(u.Kind.GroupVersionKind)
	return obj
}

// Advice says how it can become a job of Grove's, if at all.
func (u *Unmanaged) Advice() string {
	switch {
	case u.Kind.Group == gangapi.Group:
		return "it is a PodGang that belongs to no job; see kubectl grove status --tab queue"
	case u.Kind.Resource == "":
		return "Grove does not adopt this kind"
	case u.Kind.Resource == "pods":
		return "to have Grove admit it, create its pods again with the label " + workload.LabelGang + "=true"
	case u.Kind.Group == appsv1.GroupName:
		return "to have Grove admit it, add the label " + workload.LabelGang + "=true to its manifest and run kubectl grove job create -f, which replaces its pods as any update does"
	}
	return "to have Grove admit it, add the label " + workload.LabelGang + "=true to its manifest, delete it, and create it again with kubectl grove job create -f"
}

// GPUHolders returns the workloads that hold a GPU and are none of the jobs, by namespace and name. The selector applies to their pods.
func (c Catalog) GPUHolders(ctx context.Context, reader client.Reader, q Query, jobs []*view.Job) ([]*Unmanaged, error) {
	found, err := c.unmanaged(ctx, reader, q, jobs)
	return slices.DeleteFunc(found, func(u *Unmanaged) bool { return u.GPUs == 0 }), err
}

// unmanaged finds none for a user who may not list pods.
func (c Catalog) unmanaged(ctx context.Context, reader client.Reader, q Query, jobs []*view.Job) ([]*Unmanaged, error) {
	// The jobs' own pods have been read once, and may be many.
	selector, _ := labels.Parse(kube.LabelManagedBy + "!=" + kube.ManagedBy + ",!" + workload.LabelAdopted) // it is valid
	if q.Selector != nil {
		given, _ := q.Selector.Requirements()
		selector = selector.Add(given...)
	}
	var pods corev1.PodList
	switch err := reader.List(ctx, &pods, client.InNamespace(q.Namespace), client.MatchingLabelsSelector{Selector: selector}); {
	case kube.Denied(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("list pods: %w", err)
	}
	return byOwner(c.Registry(), kube.Pointers(pods.Items), jobs), nil
}

func byOwner(kinds workload.Kinds, pods []*corev1.Pod, jobs []*view.Job) []*Unmanaged {
	type key struct {
		namespace, name string
		kind            schema.GroupKind
	}
	// A job that has opted in too late is listed already, though its pods do not show that.
	namesakes := map[client.ObjectKey][]*view.Job{}
	for _, j := range jobs {
		key := client.ObjectKey{Namespace: j.Namespace, Name: j.Name}
		namesakes[key] = append(namesakes[key], j)
	}
	found := map[key]*Unmanaged{}
	for _, pod := range pods {
		owner := kinds.OwnerOf(pod)
		listed := namesakes[client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}]
		if owner.Managed || kube.PodFinished(pod) || slices.ContainsFunc(listed, func(j *view.Job) bool { return j.Has(pod) }) {
			continue
		}
		id := key{pod.Namespace, owner.Name, owner.Kind.GroupKind()}
		if found[id] == nil {
			found[id] = &Unmanaged{Owner: owner, Namespace: pod.Namespace, Created: pod.CreationTimestamp.Time}
		}
		u, leaf := found[id], view.PodNode(pod)
		u.Pods, u.GPUs = view.Count{Ready: u.Pods.Ready + leaf.Pods.Ready, Wanted: u.Pods.Wanted + 1}, u.GPUs+leaf.GPUs
		if leaf.Created.Before(u.Created) {
			u.Created = leaf.Created
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *Unmanaged) int {
		return cmp.Or(kube.CompareNames(a.Namespace, b.Namespace), kube.CompareNames(a.Name, b.Name), cmp.Compare(a.Kind.String(), b.Kind.String()))
	})
}

// unmanagedError refuses a name that is another workload's. It is an ErrNotFound.
type unmanagedError struct{ *Unmanaged }

func (e unmanagedError) Error() string {
	return fmt.Sprintf("%s %s/%s is not managed by Grove. It has %s and holds %s; %s",
		e.Kind.Kind, e.Namespace, e.Name, view.Plural(int(e.Pods.Wanted), "pod"), view.Plural(int(e.GPUs), "GPU"), e.Advice())
}

func (unmanagedError) Unwrap() error { return ErrNotFound }

// explainAbsence says what NAME or KIND/NAME is, if it is no job but has pods. Otherwise it returns the error.
func (c Catalog) explainAbsence(ctx context.Context, reader client.Reader, namespace, ref string, absent error) error {
	kind, name, qualified := strings.Cut(ref, "/")
	// That the job is absent holds whether or not the pods can be read.
	found, _ := c.unmanaged(ctx, reader, Query{Namespace: namespace}, nil)
	for _, u := range found {
		if !qualified && u.Name == ref || u.Name == name && slices.Contains(u.Kind.Names, strings.TrimSuffix(strings.ToLower(kind), "."+u.Kind.Group)) {
			return unmanagedError{u}
		}
	}
	return absent
}
