package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

func TestASucceededPodDoesNotRunAgain(t *testing.T) {
	const day = 24 * time.Hour
	for name, tc := range map[string]struct {
		then  func(*simulation)
		again []string
	}{
		"after terminationDelay": {func(*simulation) {}, nil},
		"once it is deleted":     {func(s *simulation) { s.remove("s-0-w-0") }, nil},
		"when the rest is started afresh": {func(s *simulation) {
			s.pod("s-0-w-1").Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Started: ptr.To(true)}}}
		}, []string{"s-0-w-1"}},
		"when the set is resumed": {func(s *simulation) {
			s.set.Spec.Suspend = true
			if s.settle(); len(s.Pods) > 0 {
				s.Errorf("a suspended set has %d pods", len(s.Pods))
			}
			s.set.Spec.Suspend = false
		}, []string{"s-0-w-1"}},
		"unless it is deleted under OnDelete": {func(s *simulation) {
			s.set.Spec.UpdateStrategy = &api.UpdateStrategy{Type: api.OnDelete}
			s.remove("s-0-w-0")
		}, []string{"s-0-w-0"}},
		"unless the set is restarted": {func(s *simulation) {
			s.set.Annotations = map[string]string{api.AnnotationRestartedAt: "now"}
		}, []string{"s-0-w-0", "s-0-w-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, nil, clique("w", 2, 2, corev1.RestartPolicyNever))
			s.end("s-0-w-0", corev1.PodSucceeded)
			s.settle()
			tc.then(s)
			l := s.after(day)
			s.ranTwice(tc.again...)
			if status := s.Cliques[0].Status; l.AvailableReplicas() != 1 || l.Turn != nil || status.Replicas != 2 || status.ReadyReplicas != 2 {
				t.Errorf("%d replicas are available, and the clique's status is %+v", l.AvailableReplicas(), status)
			}
		})
	}
}

func TestASucceededPodLeavesItsGang(t *testing.T) {
	s := simulate(t, nil, clique("w", 3, 2, corev1.RestartPolicyOnFailure))
	s.end("s-0-w-1", corev1.PodSucceeded)
	if group := s.settle().Describe("").PodGangs()[0].Spec.PodGroups[0]; group.MinReplicas != 1 || len(group.PodReferences) != 2 || len(s.Pods) != 3 {
		t.Errorf("got %+v, and %d pods", group, len(s.Pods))
	}
}

func TestAGroupThatHasSucceededRunsANewTemplate(t *testing.T) {
	s := simulate(t, []api.GroupTemplate{{Name: "g", CliqueNames: []string{"w"}}}, clique("w", 1, 1, corev1.RestartPolicyNever))
	s.end("s-0-g-0-w-0", corev1.PodSucceeded)
	s.settle()
	s.set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Image = "app:2"
	s.settle()
	if s.ranTwice("s-0-g-0-w-0"); len(s.Pods) != 1 || s.Pods[0].Spec.Containers[0].Image != "app:2" {
		t.Errorf("got the pods %v", s.Pods)
	}
}

func (s *simulation) scale(size int32) {
	s.Cliques[0].Spec.Replicas = size
	s.settle()
}

func TestAPodThatSucceedsBeyondTheSizeKeepsItsPlace(t *testing.T) {
	s := simulate(t, nil, clique("w", 3, 1, corev1.RestartPolicyNever))
	s.pod("s-0-w-0").Status.Conditions = nil
	s.scale(2)
	s.end("s-0-w-2", corev1.PodSucceeded)
	s.settle()
	s.remove("s-0-w-2")
	s.settle()
	if s.ranTwice(); len(s.Pods) != 1 || s.Cliques[0].Status.ReadyReplicas != 2 {
		t.Errorf("got %d pods, and the status %+v", len(s.Pods), s.Cliques[0].Status)
	}
}

func TestASucceededPodThatIsScaledInTakesNoPlaceAndDoesNotRunAgain(t *testing.T) {
	s := simulate(t, nil, clique("w", 3, 1, corev1.RestartPolicyNever))
	s.end("s-0-w-2", corev1.PodSucceeded)
	s.settle()
	s.scale(2)
	s.remove("s-0-w-1")
	if s.settle(); len(s.Pods) != 2 {
		t.Errorf("got %d pods", len(s.Pods))
	}
	s.scale(3)
	s.ranTwice("s-0-w-1")
}
