package jobset

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
)

const (
	annotationExclusive = "alpha.jobset.sigs.k8s.io/exclusive-topology"
	// With annotationNodeSelector, each Job's nodes have been given labelReserved and taintReserved beforehand.
	annotationNodeSelector = "alpha.jobset.sigs.k8s.io/node-selector"
	labelReserved          = "alpha.jobset.sigs.k8s.io/namespaced-job"
	taintReserved          = "alpha.jobset.sigs.k8s.io/no-schedule"

	// An exclusive Job shares no domain with the pods of its labelPriority that have another labelJobKey.
	labelJobKey   = "jobset.sigs.k8s.io/job-key"
	labelPriority = "jobset.sigs.k8s.io/priority"
)

// exclusiveTopology returns the node label by which each Job gets a domain of its own, or "".
func exclusiveTopology(set *JobSet, job *ReplicatedJob) (key string, reserved bool) {
	for _, annotations := range []map[string]string{set.Annotations, job.Template.Annotations} {
		if annotations[annotationExclusive] != "" {
			_, selects := annotations[annotationNodeSelector]
			key, reserved = annotations[annotationExclusive], reserved || selects
		}
	}
	return key, reserved
}

func hasExclusiveJobs(set *JobSet) bool {
	return set.Annotations[annotationExclusive] != "" ||
		slices.ContainsFunc(set.Spec.ReplicatedJobs, func(job ReplicatedJob) bool { return job.Template.Annotations[annotationExclusive] != "" })
}

// podSetOfEachJob splits a replicated job. One that is not exclusive itself must still keep out of the others' domains.
func (d describer) podSetOfEachJob(s *stage, whole adapter.PodSet, sizes []int32) []adapter.PodSet {
	key, reserved := exclusiveTopology(d.set, s.ReplicatedJob)
	// Until a pod exists the value of a PriorityClass is unknown, and then the set's pods keep apart only from each other.
	priority := d.priority
	if priority == "" && whole.Template.Spec.PriorityClassName == "" {
		priority = "0"
	}
	podSets := make([]adapter.PodSet, len(sizes))
	for i, size := range sizes {
		set, template, index := whole, *whole.Template, strconv.Itoa(i)
		name := d.jobName(s, i)
		template.Labels = kube.Merge(template.Labels, map[string]string{labelJobKey: adapter.ExclusiveID(d.set.Namespace, name), labelPriority: priority})
		set.Name, set.Template, set.Replicas, set.Minimum = s.Name+"."+index, &template, size, size
		set.Selector = kube.Merge(whole.Selector, map[string]string{labelJobIndex: index})
		if pod := &template.Spec; reserved {
			pod.NodeSelector = kube.Merge(pod.NodeSelector, map[string]string{labelReserved: d.set.Namespace + "_" + name})
			pod.Tolerations = append(slices.Clip(pod.Tolerations), corev1.Toleration{Key: taintReserved, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
		} else if key != "" {
			term := adapter.Exclusive(&template, key, labelJobKey)
			term.NamespaceSelector, term.LabelSelector.MatchLabels = &metav1.LabelSelector{}, map[string]string{labelPriority: priority}
			// The webhook refuses a Job's other pods until that of index 0 is bound.
			set.Pack, set.Deferred = workload.Pack{Required: key, ByLabel: true}, max(size-1, 0)
		}
		if s.deferred() {
			set.Deferred = size
		}
		podSets[i] = set
	}
	return podSets
}

// leaderless returns the gated pods that the webhook has tied to the domain of a leader which has gone. JobSet itself
// deletes them only once the next leader is bound elsewhere, and that is not released while they could not follow it.
func (d describer) leaderless(s *stage) (stale []*corev1.Pod) {
	key, reserved := exclusiveTopology(d.set, s.ReplicatedJob)
	if key == "" || reserved {
		return nil
	}
	isFirst := func(pod *corev1.Pod) bool { return pod.Labels[batchv1.JobCompletionIndexAnnotation] == "0" }
	leads := func(pod *corev1.Pod) bool {
		return isFirst(pod) && members.Selectable(pod) && !podspec.Gated(&pod.Spec)
	}
	follows := func(pod *corev1.Pod) bool {
		return !isFirst(pod) && adapter.Alive(pod) && podspec.Gated(&pod.Spec) && pod.Spec.NodeSelector[key] != s.Template.Spec.Template.Spec.NodeSelector[key]
	}
	for i := range int(s.replicas()) {
		if pods := d.pods[childJob{s.Name, i}]; !slices.ContainsFunc(pods, leads) {
			stale = append(stale, kube.Filter(pods, follows)...)
		}
	}
	return stale
}
