package job

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// Rehearsal collects the pods that new jobs would have, for a Previewer.
type Rehearsal struct {
	// Trial stores nothing.
	Trial client.Client
	Now   time.Time
	Pods  []*corev1.Pod

	levels   []level
	refusals []view.Finding
	// admitted holds the server's version of one pod of each job's role.
	admitted map[[3]string]*corev1.Pod
}

type level struct{ domain, key string }

// Refusals counts the roles whose pods the server has refused. No gang of their jobs would queue.
func (r *Rehearsal) Refusals() int { return len(r.refusals) }

// AddLevel has the preview show each pod's domain at a level of the network.
func (r *Rehearsal) AddLevel(domain, key string) {
	if l := (level{domain, key}); key != corev1.LabelHostname && !slices.Contains(r.levels, l) {
		r.levels = append(r.levels, l)
	}
}

// AddPods has the server fill in what decides a pod's place: priority, default requests, tolerations, sidecars.
func (r *Rehearsal) AddPods(ctx context.Context, role string, pods []*corev1.Pod) error {
	if r.admitted == nil {
		r.admitted = map[[3]string]*corev1.Pod{}
	}
	for _, pod := range pods {
		key := [3]string{pod.Namespace, kube.JobOf(pod), role}
		if r.admitted[key] == nil {
			r.admitted[key] = pod.DeepCopy()
			if err := r.admit(ctx, r.admitted[key], role); err != nil {
				return err
			}
		}
		r.Pods = append(r.Pods, like(r.admitted[key], pod, r.Now))
	}
	return nil
}

func (r *Rehearsal) admit(ctx context.Context, pod *corev1.Pod, role string) error {
	pod.OwnerReferences = nil
	switch err := r.Trial.Create(ctx, pod); {
	case err == nil:
	case kube.Rejected(err) && !kube.Denied(err):
		r.refusals = append(r.refusals, view.Finding{
			Cause: view.Refused, Subject: "role " + role + " of job " + kube.JobOf(pod), Detail: err.Error(), Remedy: "correct what the server names",
		})
	default:
		return fmt.Errorf("try a pod of role %s: %w", role, err)
	}
	return nil
}

// like gives a pod what the server added to another of its role.
func like(admitted, pod *corev1.Pod, now time.Time) *corev1.Pod {
	hostname, claims := pod.Spec.Hostname, pod.Spec.ResourceClaims
	pod.Spec = admitted.Spec
	pod.Spec.Hostname, pod.Spec.ResourceClaims = hostname, claims
	pod.Labels = kube.Merge(admitted.Labels, pod.Labels)
	pod.UID, pod.CreationTimestamp = types.UID(pod.Namespace+"/"+pod.Name), metav1.NewTime(now)
	return pod
}

// Preview puts admission's forecast for the pods in terms of the levels.
func (r *Rehearsal) Preview(ctx context.Context, forecast view.Forecast) (view.Preview, error) {
	preview := view.Preview{Evicts: forecast.Evicts, Findings: append(r.refusals, forecast.Findings...)}
	nodes := &metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if len(r.levels) > 0 {
		if err := r.Trial.List(ctx, nodes); err != nil {
			return view.Preview{}, fmt.Errorf("list nodes: %w", err)
		}
	}
	domains := map[string]map[string]string{}
	for _, node := range nodes.Items {
		domains[node.Name] = map[string]string{}
		for _, l := range r.levels {
			if value, ok := node.Labels[l.key]; ok {
				domains[node.Name][l.domain] = value
			}
		}
	}
	for _, l := range r.levels {
		if !slices.Contains(preview.Levels, l.domain) {
			preview.Levels = append(preview.Levels, l.domain)
		}
	}
	for _, pod := range r.Pods {
		node := forecast.Nodes[pod.Name]
		preview.Pods = append(preview.Pods, view.Landing{Pod: cmp.Or(pod.Spec.Hostname, pod.Name), Node: node, Domains: domains[node]})
	}
	return preview, nil
}
