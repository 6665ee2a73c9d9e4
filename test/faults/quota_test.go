//go:build unix

package faults

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

const (
	quotaName   = "team"
	gpuQuota    = corev1.ResourceName("requests." + gpu)
	gpusPerSlot = gpusPerNode / slotsPerNode
	// ample is a quota, in slots, with which jobs run out of nodes first.
	ample = 2 * slots
)

// hasQuota leaves every third namespace without one.
func (r *run) hasQuota() bool { return r.seed%3 != 0 }

// limit sets the quota, and creates it the first time.
func (r *run) limit(slots int) {
	r.note("set the quota to %d slots", slots)
	gpus := resource.NewQuantity(int64(slots*gpusPerSlot), resource.DecimalSI)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: quotaName}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{gpuQuota: *gpus}}}
	r.create(quota)
	r.patch(quota, mergePatch(`{"spec":{"hard":{%q:%q}}}`, gpuQuota, gpus))
}

// tightenQuota sets it below what the jobs ask for, and often below what runs. The first time, it meets jobs that have pods.
func (r *run) tightenQuota() {
	if r.hasQuota() {
		r.limit(slots/4 + r.random.IntN(slots*3/4))
	}
}

// relaxQuota lets the jobs start that a wait depends on.
func (r *run) relaxQuota() {
	if r.hasQuota() {
		r.limit(ample)
	}
}

// submitMisfit submits a job that waits for the whole run, since its pods are larger than a node.
func (r *run) submitMisfit() {
	job := r.pyTorch(1)
	job.Annotations = nil
	for _, spec := range job.Spec.PyTorchReplicaSpecs {
		spec.Template.Spec.Containers[0].Resources.Limits[gpu] = *resource.NewQuantity(gpusPerNode+gpusPerSlot, resource.DecimalSI)
	}
	delete(r.goal.verdicts, job.Name)
	r.goal.misfit = job.Name
	r.submit(job)
}

// queueBehindQuota has a service lose a pod, whose quota is just what a waiting job lacks. Only the services run by now.
func (r *run) queueBehindQuota() {
	r.limit(r.serviceSlots() + 1)
	job := r.briefJob(2)
	r.submit(job)
	waits := func(now objects) error {
		if gang := named[*gangapi.PodGang](now, job.Name); gang == nil || reasonOf(gang) != gangapi.ReasonWaitingForQuota {
			return errors.New("its gang does not say so")
		}
		return atRest(now)
	}
	r.await(job.Name+" waits for quota", waits)
	r.commandSays(`(?m)^\S+ +`+job.Name+` .* Quota `, "status", "--tab=queue")
	r.commandSays(`Waiting for quota`, "job", "why", job.Name)

	before := r.history.now()
	lost := before.members(named[*gangapi.PodGang](before, "llm-0").Spec.PodGroups...)[0]
	r.note("FAULT delete pod %s", lost.Name)
	r.delete(lost)
	r.await("the service has its pod back", func(now objects) error {
		if slices.ContainsFunc(all[*corev1.Pod](now), func(pod *corev1.Pod) bool { return pod.UID == lost.UID }) {
			return errors.New("the old one is still there")
		}
		return errors.Join(r.goal.services["llm"].serves(now, "llm"), waits(now))
	})
	r.atRelease(0, r.rejectPods)
	// With this, fillCluster needs all the quota that is left, as it does all the nodes.
	r.limit(slots)
	r.await(job.Name+" has run, on other nodes than the first that it was sent to", r.goal.reached)
	r.repair()
}

func (r *run) commandSays(pattern string, args ...string) {
	r.Helper()
	output, err := r.reconciler.binaries.Command(r.Context(), r.Kubeconfig, plugin, append(args, "-n", r.namespace)...).CombinedOutput()
	if err != nil || !regexp.MustCompile(pattern).Match(output) {
		r.history.fail(errors.Join(fmt.Errorf("%s does not print %q:\n%s", strings.Join(args, " "), pattern, output), err))
	}
}

// quota returns the GPUs that the namespace may use, if it has a quota.
func (o objects) quota() (gpus int64, limited bool) {
	quota := named[*corev1.ResourceQuota](o, quotaName)
	if quota == nil {
		return 0, false
	}
	hard := quota.Spec.Hard[gpuQuota]
	return hard.Value(), true
}

// gpusOf is what the pods take of a quota, less those that are about to give it back.
func gpusOf(pods []*corev1.Pod) (gpus int64) {
	for _, pod := range pods {
		if limit := pod.Spec.Containers[0].Resources.Limits[gpu]; !kube.Deleting(pod) && !kube.PodFinished(pod) {
			gpus += limit.Value()
		}
	}
	return gpus
}

// reasonOf is why a gang waits, or "".
func reasonOf(gang *gangapi.PodGang) gangapi.Reason {
	if c := gang.Status.Waiting(); c != nil {
		return gangapi.Reason(c.Reason)
	}
	return ""
}

// jobOfGang returns nil unless the gang is a training job's.
func (o objects) jobOfGang(gang *gangapi.PodGang) trainingapi.Job {
	for _, job := range all[trainingapi.Job](o) {
		if metav1.IsControlledBy(gang, job) {
			return job
		}
	}
	return nil
}
