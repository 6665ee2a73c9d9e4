package logs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-grove/grove/internal/kube"
)

const annotationDefaultContainer = "kubectl.kubernetes.io/default-container"

// source is one container of a pod, as last seen.
type source struct {
	pod       *corev1.Pod
	container string
	// label goes before each of its lines.
	label string
}

func (s source) failure(err error) error {
	return fmt.Errorf("read the log of %s: %w; see kubectl describe pod -n %s %s", s.label, err, s.pod.Namespace, s.pod.Name)
}

// run is the start of a container whose log the kubelet serves now.
type run struct {
	// number counts from 0.
	number                      int32
	started, ended, hasPrevious bool
}

func (s source) run() run {
	for _, status := range slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses, s.pod.Status.EphemeralContainerStatuses) {
		if status.Name == s.container {
			running, hasPrevious := status.State.Running != nil, status.LastTerminationState.Terminated != nil
			// While a container waits to be restarted, the log is that of its last run.
			ended := !running && (status.State.Terminated != nil || hasPrevious)
			return run{number: status.RestartCount, started: running || ended, ended: ended, hasPrevious: hasPrevious}
		}
	}
	return run{}
}

// neverRan recognises the kubelet's answer for a container that was ended before it began, as by an eviction.
func (r run) neverRan(err error) bool {
	return r.ended && apierrors.IsBadRequest(err)
}

// sources picks the containers to read.
func (o Options) sources(pods ...*corev1.Pod) []source {
	var sources []source
	for _, pod := range pods {
		names := o.containers(pod)
		for _, name := range names {
			label := kube.Hostname(pod)
			if len(names) > 1 {
				label += "/" + name
			}
			sources = append(sources, source{pod: pod, container: name, label: label})
		}
	}
	return sources
}

func (o Options) containers(pod *corev1.Pod) []string {
	all := containerNames(pod)
	switch wanted := cmp.Or(o.Container, pod.Annotations[annotationDefaultContainer]); {
	case o.AllContainers:
		return all
	case slices.Contains(all, wanted):
		return []string{wanted}
	case o.Container != "":
		// Roles differ in their containers.
		return nil
	default:
		return []string{pod.Spec.Containers[0].Name}
	}
}

// checkContainer refuses a name that none of the pods has.
func (o Options) checkContainer(pods []*corev1.Pod) error {
	if len(pods) == 0 || len(o.sources(pods...)) > 0 {
		return nil
	}
	var known []string
	for _, pod := range pods {
		known = append(known, containerNames(pod)...)
	}
	slices.Sort(known)
	return fmt.Errorf("no pod has a container %q; choose among %s", o.Container, strings.Join(slices.Compact(known), ", "))
}

func containerNames(pod *corev1.Pod) []string {
	var names []string
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		names = append(names, container.Name)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		names = append(names, container.Name)
	}
	return names
}

// sortPods keeps together the pods whose hostnames differ only in their index.
func sortPods(pods []*corev1.Pod) {
	stem := func(pod *corev1.Pod) string { return strings.TrimRight(kube.Hostname(pod), "0123456789") }
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(kube.CompareNames(stem(a), stem(b)), kube.ComparePods(a, b))
	})
}
