package view

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// PodNode is a pod as a leaf of a job's tree.
func PodNode(pod *corev1.Pod) *Node {
	node := &Node{Name: "pod/" + pod.Name, Status: podStatus(pod), Pods: Count{Wanted: 1}, Host: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time}
	node.Object = pod
	if kube.PodReady(pod) {
		node.Pods.Ready = 1
	} else if kube.PodCompleted(pod) {
		node.Pods.Wanted = 0
	}
	if pod.Spec.NodeName != "" && !kube.PodFinished(pod) {
		node.GPUs = gpusOf(pod)
	}
	return node
}

// BatchPodNode is PodNode for a job in which a pod's end may be a good one, so that a pod that has ended is not wanted.
func BatchPodNode(pod *corev1.Pod) *Node {
	node := PodNode(pod)
	switch {
	case kube.Deleting(pod):
		node.Status = "Terminating"
	case pod.Status.Phase == corev1.PodSucceeded:
		node.Status = "Succeeded"
	}
	if kube.PodFinished(pod) {
		node.Pods = Count{}
	}
	return node
}

func podStatus(pod *corev1.Pod) string {
	switch crash := kube.PodCrash(pod); {
	case kube.PodReady(pod):
		return "Running"
	case kube.PodCompleted(pod):
		return "Succeeded"
	case crash != nil:
		return crash.Reason
	case len(pod.Spec.SchedulingGates) > 0:
		return "Gated"
	case kube.PodUnschedulable(pod) != nil:
		return "Unschedulable"
	case pod.Spec.NodeName == "":
		return "Pending"
	case podspec.AwaitsParents(pod):
		return "WaitingForParents"
	case pod.Status.Phase == corev1.PodRunning:
		return "NotReady"
	default:
		return "Initialising"
	}
}

// PodFindings explains the pods of one role that are past their gate and not
// ready, one finding for each kind of trouble. It leaves out those that wait for a parent.
func PodFindings(role string, pods []*corev1.Pod) []Finding {
	var findings []Finding
	position, alike := map[string]int{}, map[string]int{}
	for _, pod := range pods {
		status := podStatus(pod)
		if status == "Running" || status == "Succeeded" || status == "Gated" || status == "WaitingForParents" || fitsWithoutGang(pod) {
			continue
		}
		if alike[status]++; alike[status] == 1 {
			position[status] = len(findings)
			findings = append(findings, podFinding(pod))
		}
		f := &findings[position[status]]
		f.Subject = fmt.Sprintf("%s of role %s", Plural(alike[status], "pod"), role)
		if f.Cause == Progressing && bound(pod) {
			f.Unready = append(f.Unready, pod)
		}
	}
	return findings
}

// fitsWithoutGang reports whether Volcano has a node for the pod, but not for others of its gang, which then tell why.
func fitsWithoutGang(pod *corev1.Pod) bool {
	scheduled := kube.PodCondition(pod, corev1.PodScheduled)
	return pod.Spec.NodeName == "" && scheduled != nil && scheduled.Reason == "Schedulable"
}

func podFinding(pod *corev1.Pod) Finding {
	target := fmt.Sprintf("-n %s %s", pod.Namespace, pod.Name)
	f := Finding{Cause: Progressing, Since: pod.CreationTimestamp.Time, Remedy: "if this lasts, see kubectl describe pod " + target}
	switch crash, refusal := kube.PodCrash(pod), kube.PodUnschedulable(pod); {
	case crash != nil:
		f.Cause, f.Detail, f.Remedy = Crash, pod.Name+": "+crash.String(), "see kubectl describe pod "+target
		f.NeverRan = crash.CannotStart()
		if ready := kube.PodCondition(pod, corev1.PodReady); ready != nil {
			f.Since = ready.LastTransitionTime.Time
		}
		if crash.Ran && crash.Container != "" {
			f.Remedy = "see kubectl logs " + target + " -c " + crash.Container
			if !kube.PodFinished(pod) {
				f.Remedy += " --previous"
			}
		}
		if crash.Container == podspec.Waiter && (crash.Reason == "ErrImagePull" || crash.Reason == "ImagePullBackOff") {
			f.Remedy = "this is the agent's image; if its registry is private, namespace " + pod.Namespace + " needs the Secret that kubectl grove install --image-pull-secret names"
		}
	case refusal != nil:
		f.Cause, f.Detail, f.Remedy = Unschedulable, pod.Name+": "+refusal.Message, "see kubectl describe pod "+target
		if pod.Labels[podspec.KeyBackend] == string(podspec.Volcano) {
			// Volcano says only there that a queue or the cluster is too full to admit the gang.
			f.Remedy = "see the events in kubectl describe podgroups.scheduling.volcano.sh -n " + pod.Namespace + " " + pod.Labels[podspec.LabelGang]
		}
	case pod.Spec.NodeName == "":
		f.Detail = pod.Name + " is waiting for the scheduler " + pod.Spec.SchedulerName
	case pod.Status.Phase == corev1.PodRunning:
		f.Detail = pod.Name + " is running on node " + pod.Spec.NodeName + ", but is not ready yet"
	default:
		f.Detail = pod.Name + " is scheduled to node " + pod.Spec.NodeName + ", but its containers have not started yet"
	}
	return f
}

// startOrderFindings explains the pods of one role whose init container waits for other pods.
func startOrderFindings(role string, pods []*corev1.Pod, awaits func(role string) string) []Finding {
	waiting := kube.Filter(pods, func(pod *corev1.Pod) bool { return podStatus(pod) == "WaitingForParents" })
	if len(waiting) == 0 {
		return nil
	}
	return []Finding{{
		Cause: StartOrder, Subject: Plural(len(waiting), "pod") + " of role " + role, Detail: awaits(role), Since: waiting[0].CreationTimestamp.Time,
		Remedy: fmt.Sprintf("if this lasts, see kubectl logs -n %s %s -c %s", waiting[0].Namespace, waiting[0].Name, podspec.Waiter),
	}}
}
