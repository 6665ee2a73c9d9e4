package workload

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestAPodGangStaysTheSameAsItsPodsAreCreated(t *testing.T) {
	before, after := stored(gang("a", "", 2, 0, 12)).Stored["a"], stored(gang("a", "", 2, 11, 12)).Stored["a"]
	if !kube.Same(before, after) {
		t.Errorf("was %+v, is %+v", before.Spec, after.Spec)
	}
}

func withSpec(g Gang, edit func(*corev1.PodSpec)) Gang {
	g.PodSets[0].NewPod = func(slot Slot) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: slot.Name}, Spec: oneCPU()}
		edit(&pod.Spec)
		return pod
	}
	return g
}

func templateFor(edit func(*corev1.PodSpec)) gangapi.PodTemplate {
	return stored(withSpec(gang("a", "", 1, 0, 1), edit)).Stored["a"].Spec.PodTemplates[0]
}

func TestATemplateHoldsOnlyWhatDecidesNodesAndQuota(t *testing.T) {
	plain := templateFor(func(*corev1.PodSpec) {})
	private := templateFor(func(spec *corev1.PodSpec) {
		spec.Containers[0].Env, spec.Containers[0].Args = []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}}, []string{"--key=secret"}
	})
	if !kube.Same(plain, private) {
		t.Errorf("the environment and arguments changed the template to %+v", private)
	}
	limited := templateFor(func(spec *corev1.PodSpec) {
		r := &spec.Containers[0].Resources
		r.Limits, r.Requests = r.Requests, nil
	})
	if cpu := limited.Spec.Containers[0].Resources.Requests.Cpu(); cpu.Value() != 1 {
		t.Errorf("a limit of 1 CPU requests %s", cpu)
	}
	pinned := templateFor(func(spec *corev1.PodSpec) { spec.NodeSelector = map[string]string{"pool": "a"} })
	if pinned.Name == plain.Name || pinned.Spec.NodeSelector["pool"] != "a" {
		t.Errorf("a node selector gave %+v", pinned)
	}
}

func TestAHugeTemplateKeepsItsRequests(t *testing.T) {
	template := templateFor(func(spec *corev1.PodSpec) {
		spec.NodeSelector = map[string]string{"pool": strings.Repeat("a", maxTemplateBytes)}
	})
	if template.Spec.NodeSelector != nil || template.Spec.Containers[0].Resources.Requests.Cpu().Value() != 1 {
		t.Errorf("got %.200s", template.Spec.String())
	}
}

func TestARequiredLevelThatIsUnknownBlocksTheGang(t *testing.T) {
	for pack, blocked := range map[Pack]bool{{Required: "rack"}: true, {Preferred: "rack"}: false} {
		g := gang("a", "", 1, 0, 1)
		g.Pack = pack
		if why := stored(g).Stored["a"].Annotations[gangapi.AnnotationBlocked]; (why != "") != blocked {
			t.Errorf("%+v: blocked by %q", pack, why)
		}
	}
}
