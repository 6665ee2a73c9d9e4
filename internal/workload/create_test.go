package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// recorder notes the pod set of each pod that is created.
type recorder struct {
	client.Client
	mu   sync.Mutex
	sets []string
	// refusal is the answer to every request, or nil.
	refusal error
}

func (r *recorder) Create(_ context.Context, pod client.Object, _ ...client.CreateOption) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	set, _, _ := strings.Cut(pod.GetName(), "-")
	r.sets = append(r.sets, set)
	return r.refusal
}

// runs is the order of creation, as in "a×2 b×1".
func (r *recorder) runs() string {
	var runs []string
	for rest := r.sets; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n] == rest[0] {
			n++
		}
		runs, rest = append(runs, fmt.Sprintf("%s×%d", rest[0], n)), rest[n:]
	}
	return strings.Join(runs, " ")
}

func oneCPU() corev1.PodSpec {
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "main", Resources: corev1.ResourceRequirements{Requests: requests}}}}
}

// gang has one pod set of its own name.
func gang(name, base string, minimum int32, existing, size int) Gang {
	set := PodSet{Name: name, Role: name, Minimum: minimum, NewPod: func(slot Slot) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: slot.Name}, Spec: oneCPU()}
	}}
	for i := range size {
		if slot := (Slot{Name: fmt.Sprintf("%s-%d", name, i), Index: i}); i < existing {
			set.Pods = append(set.Pods, set.NewPod(slot))
		} else {
			set.Missing = append(set.Missing, slot)
		}
	}
	return Gang{Name: name, Base: base, PodSets: []PodSet{set}}
}

func stored(gangs ...Gang) Workload {
	w := Workload{Job: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "job"}}, Gangs: gangs}
	byName := map[string]*gangapi.PodGang{}
	for _, g := range w.PodGangs() {
		byName[g.Name] = g
	}
	w.Stored = byName
	return w
}

func TestPodsAreCreatedInTheOrderOfTheirRelease(t *testing.T) {
	for name, tc := range map[string]struct {
		gangs    []Gang
		edit     func(*Workload)
		want     string
		deferred bool
	}{
		"base minimum, scaled minimum, extras":  {gangs: []Gang{gang("a", "", 2, 0, 5), gang("b", "a", 1, 0, 1)}, want: "a×2 b×1 a×3"},
		"a replacement before another's extras": {gangs: []Gang{gang("a", "", 1, 1, 3), gang("b", "", 2, 1, 2)}, want: "b×1 a×2"},
		"a minimum is never split":              {gangs: []Gang{gang("a", "", 600, 0, 601)}, want: "a×600", deferred: true},
		"extras fill the pass":                  {gangs: []Gang{gang("a", "", 12, 0, 600)}, want: "a×512", deferred: true},
		"a full pass begins no further minimum": {gangs: []Gang{gang("a", "", 512, 0, 512), gang("b", "", 1, 0, 1)}, want: "a×512", deferred: true},
		"other replicas' minimums come first": {
			gangs: []Gang{gang("a", "", 2, 0, 5), gang("b", "a", 1, 0, 1)}, want: "a×2", deferred: true,
			edit: func(w *Workload) { w.BaseMinimumsOnly = true },
		},
		"no pod before its PodGang, nor of a scaled gang before its base": {
			gangs: []Gang{gang("a", "", 1, 0, 1), gang("b", "a", 1, 0, 1)},
			edit:  func(w *Workload) { delete(w.Stored, "a") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, server := stored(tc.gangs...), &recorder{}
			if tc.edit != nil {
				tc.edit(&w)
			}
			c := creation{client: server}
			c.run(t.Context(), w)
			if got := server.runs(); got != tc.want || c.deferred != tc.deferred {
				t.Errorf("created %q, deferred %v; want %q, %v", got, c.deferred, tc.want, tc.deferred)
			}
		})
	}
}

func TestAPassThatCreatesNothingAsksForNoOther(t *testing.T) {
	c := creation{client: &recorder{refusal: apierrors.NewForbidden(corev1.Resource("pods"), "a", errors.New("no"))}}
	c.run(t.Context(), stored(gang("a", "", 1, 1, 600)))
	if problems, _ := SortErrors(errors.Join(c.errs...)); c.deferred || len(problems) == 0 {
		t.Errorf("deferred %v, with %d problems", c.deferred, len(problems))
	}
}

func TestUnderAQuotaOnlyAdmittedPodsAreCreated(t *testing.T) {
	for name, tc := range map[string]struct {
		existing int
		admitted int32
		usedCPUs string
		want     string
		waits    bool
	}{
		"not admitted":                       {usedCPUs: "0"},
		"the minimum":                        {admitted: 3, usedCPUs: "0", want: "a×3"},
		"the minimum and an extra":           {admitted: 4, usedCPUs: "0", want: "a×4"},
		"less than the minimum":              {admitted: 2, usedCPUs: "0"},
		"a replacement":                      {existing: 2, admitted: 3, usedCPUs: "7", want: "a×1"},
		"before the server has freed enough": {admitted: 3, usedCPUs: "6", waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			w, server := stored(gang("a", "", 3, tc.existing, 5)), &recorder{}
			w.Stored["a"].Status = gangapi.PodGangStatus{Conditions: []metav1.Condition{{Type: gangapi.ConditionScheduled}}, AdmittedReplicas: map[string]int32{"a": tc.admitted}}
			hard := corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse("8")}
			quotas := []*corev1.ResourceQuota{{
				ObjectMeta: metav1.ObjectMeta{Name: "cpus"}, Spec: corev1.ResourceQuotaSpec{Hard: hard},
				Status: corev1.ResourceQuotaStatus{Hard: maps.Clone(hard), Used: corev1.ResourceList{corev1.ResourceRequestsCPU: resource.MustParse(tc.usedCPUs)}},
			}}
			c := creation{client: server, quotas: quotas, unused: quota.Unused(quotas)}
			c.run(t.Context(), w)
			problems, failure := SortErrors(errors.Join(c.errs...))
			waits := slices.ContainsFunc(problems, func(p Problem) bool { return p.Reason == ReasonWaitingForQuota })
			if got := server.runs(); got != tc.want || waits != tc.waits || failure != nil {
				t.Errorf("created %q with %v and %v; want %q, waiting %v", got, problems, failure, tc.want, tc.waits)
			}
		})
	}
}
