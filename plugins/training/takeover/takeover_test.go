package takeover

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestRunningGivesTheStepThatIsLeft(t *testing.T) {
	const wait = "kubectl wait -n kubeflow pods -l 'control-plane=kubeflow-training-operator' --for=delete"
	tests := map[string]struct {
		replicas int32
		status   appsv1.DeploymentStatus
		want     string
	}{
		"running":           {1, appsv1.DeploymentStatus{Replicas: 1}, "kubectl scale deployment -n kubeflow training-operator --replicas=0"},
		"just scaled down":  {0, appsv1.DeploymentStatus{Replicas: 1}, wait},
		"still terminating": {0, appsv1.DeploymentStatus{TerminatingReplicas: new(int32(1))}, wait},
		"stopped":           {0, appsv1.DeploymentStatus{}, ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			reader := fake.NewClientBuilder().WithObjects(&appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: "kubeflow", Name: "training-operator"},
				Spec: appsv1.DeploymentSpec{
					Replicas: &tc.replicas,
					Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"control-plane": "kubeflow-training-operator"}},
				},
				Status: tc.status,
			}).Build()
			got, err := Kubeflow().Running(t.Context(), reader, time.Time{})
			if err != nil || !strings.Contains(got, tc.want) || (got == "") != (tc.want == "") {
				t.Errorf("got %q, %v; want %q", got, err, tc.want)
			}
		})
	}
}
