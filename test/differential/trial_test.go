//go:build unix

package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/test/harness"
)

// A trial puts one scenario before admission, and admission's answer before kube-scheduler.
type trial struct {
	*scenario
	*controlPlane
	// patience is how long the scheduler may go on refusing a pinned pod, which may be waiting for a peer.
	patience time.Duration
	// doctor, if set, changes what admission is told of an object.
	doctor func(client.Object)

	probes int
	grants map[types.UID]grant
}

// An outcome is how admission and the scheduler came to agree.
type outcome string

const (
	bound       outcome = "bound as pinned"
	noPlacement outcome = "refused, and has no placement"
	// The pods of a gang are released together, so a placement that needs one order is not safe to take.
	needsOrder outcome = "refused, and fits only in some orders"
	// Under a pin the scheduler sees one domain, which is too few for minDomains.
	needsNoPins outcome = "refused, and fits only without pins"
	tooLarge    outcome = "refused, and too large to try"
)

func (t *trial) run(ctx context.Context) (outcome, error) {
	t.grants = map[types.UID]grant{}
	if err := t.setUp(ctx); err != nil {
		return "", fmt.Errorf("set up: %w", err)
	}
	early, err := t.planTemplates(ctx)
	if err != nil {
		return "", err
	}
	if err := t.createMembers(ctx); err != nil {
		return "", err
	}
	decisions, err := t.plan(ctx, nil)
	if err != nil {
		return "", err
	}
	result, err := t.check(ctx, decisions)
	if fits := len(early.Status.AdmittedReplicas) > 0; err == nil && fits != decisions[0].Admitted {
		return "", fmt.Errorf("admission says of the templates %+v, and of the pods %+v", early.Wait, decisions[0].Wait)
	}
	return result, err
}

func (t *trial) check(ctx context.Context, decisions []admission.Decision) (outcome, error) {
	var releases []admission.Release
	var refusal *admission.Wait
	for _, d := range decisions {
		if releases = append(releases, d.Release...); !d.Admitted {
			refusal = d.Wait
		}
	}
	switch {
	case len(releases) > 0:
		return bound, t.checkReleases(ctx, releases)
	case refusal == nil:
		return "", errors.New("admission neither released the gang nor refused it")
	case !slices.Contains([]gangapi.Reason{gangapi.ReasonWaitingForCapacity, gangapi.ReasonNeverFits, gangapi.ReasonMisconfigured}, refusal.Reason):
		return "", fmt.Errorf("admission gave no answer: %s: %s", refusal.Reason, refusal.Message)
	case !t.small():
		return tooLarge, nil
	}
	return t.checkRefusal(ctx, refusal)
}

// checkReleases lifts the gates in any order, as the agent's parallel writes do.
func (t *trial) checkReleases(ctx context.Context, releases []admission.Release) error {
	t.Shuffle(len(releases), func(i, j int) { releases[i], releases[j] = releases[j], releases[i] })
	var ours placement
	for _, r := range releases {
		ours = append(ours, seat{t.roleOf(r.Pod), r.Node})
	}
	if !t.packed(ours) {
		return fmt.Errorf("admission chose %s, which breaks a required pack", ours)
	}
	// A pin leaves a spread only one node to count, so the scheduler is asked without pins as well.
	if slices.ContainsFunc(ours, func(s seat) bool { return len(s.role.pod.Spec.TopologySpreadConstraints) > 0 }) {
		if err := t.checkWithoutPins(ctx, ours); err != nil {
			return err
		}
	}
	for _, r := range releases {
		if err := t.client.Patch(ctx, r.Apply(time.Now()), client.MergeFrom(r.Pod)); err != nil {
			return err
		}
	}
	for _, r := range releases {
		pod, err := t.verdict(ctx, r.Pod, t.patience)
		if err != nil {
			return fmt.Errorf("admission chose %s: %w", ours, err)
		}
		if pod.Spec.NodeName != r.Node {
			return fmt.Errorf("admission chose %s, but the scheduler did not bind %s to %s: %s", ours, pod.Name, r.Node, schedulerSays(pod))
		}
	}
	return nil
}

func (t *trial) roleOf(pod *corev1.Pod) *role {
	roles := t.members()
	return roles[slices.IndexFunc(roles, func(r *role) bool { return r.pod.Labels[labelRole] == pod.Labels[labelRole] })]
}

func schedulerSays(pod *corev1.Pod) string {
	if c := kube.PodCondition(pod, corev1.PodScheduled); c != nil && pod.Spec.NodeName == "" {
		return c.Reason + ": " + c.Message
	}
	return fmt.Sprintf("its node is %q", pod.Spec.NodeName)
}

// setUp returns once the cache shows the cluster at rest.
func (t *trial) setUp(ctx context.Context) error {
	var objects []client.Object
	for _, name := range t.namespaces() {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelTeam: name}}})
	}
	for _, node := range t.nodes {
		objects = append(objects, t.steerable(node))
	}
	if err := t.create(ctx, append(objects, t.objects...)...); err != nil {
		return err
	}
	for _, name := range t.namespaces() {
		if err := t.await(ctx, func() error {
			return t.cache.Get(ctx, client.ObjectKey{Namespace: name, Name: "default"}, &corev1.ServiceAccount{})
		}); err != nil {
			return err
		}
	}
	if err := t.bindVolumes(ctx); err != nil {
		return err
	}
	return t.moveIn(ctx)
}

func (t *trial) createMembers(ctx context.Context) error {
	var members []client.Object
	for _, r := range t.members() {
		for i := range r.count {
			pod := r.pod.DeepCopy()
			pod.Name, pod.Spec.SchedulingGates = r.podName(i), []corev1.PodSchedulingGate{{Name: podspec.Gate}}
			members = append(members, pod)
		}
	}
	return t.create(ctx, members...)
}

// moveIn has the scheduler place the residents, so that they hold their devices and volumes. It forgets those that do not fit.
func (t *trial) moveIn(ctx context.Context) error {
	candidates := t.residents
	t.residents = nil
	for _, r := range candidates {
		p, err := t.probe(ctx, r, r.node)
		switch {
		case err != nil:
			return err
		case p.node() == "":
			continue
		case r.terminating:
			// No kubelet will confirm it.
			if err := t.client.Delete(ctx, p.pod.DeepCopy(), client.GracePeriodSeconds(3600)); err != nil {
				return err
			}
			if err := t.await(ctx, func() error {
				return errors.Join(t.cache.Get(ctx, client.ObjectKeyFromObject(p.pod), p.pod), unless(kube.Deleting(p.pod), "%s is not terminating", p.pod.Name))
			}); err != nil {
				return err
			}
		}
		t.residents = append(t.residents, r)
	}
	return nil
}

// create stores copies, and waits until the cache shows them as Kubernetes' controllers leave them.
func (t *trial) create(ctx context.Context, objects ...client.Object) error {
	var created []client.Object
	for _, obj := range objects {
		obj = kube.Copy(obj)
		if err := t.client.Create(ctx, obj); err != nil {
			return err
		}
		created = append(created, obj)
	}
	for _, obj := range created {
		if err := t.await(ctx, func() error { return t.settled(ctx, obj) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) settled(ctx context.Context, obj client.Object) error {
	cached := kube.Copy(obj)
	if err := t.cache.Get(ctx, client.ObjectKeyFromObject(obj), cached); err != nil {
		return err
	}
	switch cached := cached.(type) {
	case *corev1.Node:
		return unless(len(cached.Spec.Taints) == len(t.node(cached.Name).Spec.Taints), "node %s has the taints %v", cached.Name, cached.Spec.Taints)
	case *corev1.PersistentVolume:
		return unless(cached.Status.Phase != corev1.VolumePending, "volume %s is pending", cached.Name)
	case *corev1.Pod:
		return t.claimsSettled(ctx, cached)
	}
	return unless(cached.GetUID() == obj.GetUID(), "the cache has an earlier %s", obj.GetName())
}

// await plays the provisioner while it waits.
func (t *trial) await(ctx context.Context, check func() error) error {
	return harness.Eventually(ctx, 10*time.Millisecond, func() error {
		if err := t.provision(ctx); err != nil {
			return fmt.Errorf("provision: %w", err)
		}
		return check()
	})
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
