package podspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Backend is a scheduler that places gangs by a group object of its own. It is empty where we place them.
type Backend string

// The back ends.
const (
	KAI          Backend = "kai"
	Volcano      Backend = "volcano"
	Coscheduling Backend = "coscheduling"
	Native       Backend = "native"
)

const (
	// KeyBackend is the annotation by which a job chooses a Backend, and the label that its gangs and pods then carry.
	KeyBackend = "grove.io/gang-backend"
	// AnnotationProvisioningClass goes from a job to its gangs, and is the class of their ProvisioningRequests.
	AnnotationProvisioningClass = "grove.io/provisioning-class"
	// LabelVolcanoSubgroup names a pod's group within its gang. A clique's pods have it in any case.
	LabelVolcanoSubgroup = "grove.io/podclique"
	// AnnotationKAIGroup names a pod's PodGroup.
	AnnotationKAIGroup = "pod-group-name"

	annotationSkipGrouper = "kai.scheduler/skip-podgrouper"
	labelKAISubgroup      = "kai.scheduler/subgroup-name"
)

// usualSchedulers are the names under which the back ends' own charts install them.
func usualSchedulers() map[Backend]string {
	return map[Backend]string{
		KAI: "kai-scheduler", Volcano: "volcano", Coscheduling: "scheduler-plugins-scheduler", Native: corev1.DefaultSchedulerName,
	}
}

// impliedBy returns the back end that a scheduler's name selects. The stock one's selects none.
func impliedBy(scheduler string) Backend {
	for backend, usual := range usualSchedulers() {
		if usual == scheduler && backend != Native {
			return backend
		}
	}
	return ""
}

// BackendOf returns the back end for which a pod was made.
func BackendOf(pod *corev1.Pod) Backend {
	return cmp.Or(Backend(pod.Labels[KeyBackend]), impliedBy(pod.Spec.SchedulerName))
}

// Role is what one of a job's pod templates says about its scheduling.
type Role struct {
	Labels, Annotations              map[string]string
	SchedulerName, PriorityClassName string
}

// Handover is how a job's gangs get to their back end. The zero value leaves them with us.
type Handover struct {
	Backend       Backend
	SchedulerName string
	// PriorityClassName is the one that the job's labels or its pods give the group.
	PriorityClassName string
	queues            []string
	nodePool          string
	// lifted is what roles say, and is read only from a gang.
	lifted map[string]string
}

// ChooseBackend goes by the job's annotation, or else by the scheduler, which all roles must name alike.
func ChooseBackend(job metav1.Object, roles []Role) (Handover, error) {
	if len(roles) == 0 {
		return Handover{}, nil
	}
	scheduler := cmp.Or(roles[0].SchedulerName, corev1.DefaultSchedulerName)
	implied := impliedBy(scheduler)
	backend := cmp.Or(Backend(job.GetAnnotations()[KeyBackend]), implied)
	usual, known := usualSchedulers()[backend]
	switch {
	case backend == "":
		return Handover{lifted: liftBooking(roles)}, nil
	case !known:
		return Handover{}, fmt.Errorf("annotation %s is %q; make it kai, volcano, coscheduling or native, or remove it", KeyBackend, backend)
	case implied != "" && implied != backend:
		return Handover{}, fmt.Errorf("annotation %s is %s, but the pods name the scheduler %s; remove the annotation", KeyBackend, backend, scheduler)
	}

	h := Handover{Backend: backend, SchedulerName: cmp.Or(roles[0].SchedulerName, usual), queues: queues(backend, job, roles)}
	switch backend {
	case KAI:
		h.nodePool = firstLabel(LabelKAINodePool, job, roles)
		fallthrough
	case Volcano:
		h.PriorityClassName, h.lifted = priorityClass(backend, job, roles), liftSettings(backend, job, roles)
	case Coscheduling:
	case Native:
		h.PriorityClassName = roles[0].PriorityClassName
		if slices.ContainsFunc(roles, func(r Role) bool { return r.PriorityClassName != h.PriorityClassName }) {
			return h, fmt.Errorf("the roles differ in priorityClassName, and a native PodGroup has only one; give all the same, or remove annotation %s", KeyBackend)
		}
	}
	return h, nil
}

// GroupPriority returns the priority class of a gang whose job may name one for its gangs. Only a native group must have that of its pods.
func (h Handover) GroupPriority(ofJob string) string {
	if h.Backend == Native {
		return cmp.Or(h.PriorityClassName, ofJob)
	}
	return cmp.Or(ofJob, h.PriorityClassName)
}

// GangMarks returns the labels and annotations that hand a PodGang over.
func (h Handover) GangMarks() (labels, annotations map[string]string) {
	if h.Backend == "" {
		return nil, h.lifted
	}
	annotations = map[string]string{}
	maps.Copy(annotations, h.lifted)
	if len(h.queues) > 0 {
		annotations[annotationQueue] = strings.Join(h.queues, ",")
	}
	if h.Backend == KAI {
		annotations[annotationSkipGrouper] = "true"
	}
	labels = map[string]string{KeyBackend: string(h.Backend)}
	if h.nodePool != "" {
		labels[LabelKAINodePool] = h.nodePool
	}
	return labels, annotations
}

// MarkPod makes a new pod a member of the back end's group object, which has the gang's name.
// KAI's has another, so AnnotationKAIGroup is left to whoever creates the pod.
func (h Handover) MarkPod(pod *corev1.Pod, gang, podGroup string) {
	if h.Backend == "" {
		return
	}
	label := func(key, value string) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
	annotate := func(key, value string) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
	pod.Spec.SchedulerName = h.SchedulerName
	label(KeyBackend, string(h.Backend))
	switch h.Backend {
	case KAI:
		annotate(annotationSkipGrouper, "true")
		label(labelKAISubgroup, podGroup)
	case Volcano:
		annotate("scheduling.k8s.io/group-name", gang)
		annotate("scheduling.volcano.sh/group-name", gang)
		label(LabelVolcanoSubgroup, podGroup)
	case Coscheduling:
		label("scheduling.x-k8s.io/pod-group", gang)
	case Native:
		pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: ptr.To(gang)}
	}
}

// TieToGang keeps a pod among the nodes that share a label's value with those of a gang, or of some of
// its KAI subgroups. A back end packs each gang by itself, and has no other way to be told.
func TieToGang(spec *corev1.PodSpec, gang, key string, subgroups ...string) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{LabelGang: gang}}
	if len(subgroups) > 0 {
		selector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: labelKAISubgroup, Operator: metav1.LabelSelectorOpIn, Values: subgroups}}
	}
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.PodAffinity = cmp.Or(spec.Affinity.PodAffinity, &corev1.PodAffinity{})
	terms := &spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{LabelSelector: selector, TopologyKey: key})
}

// TiedToGang reports whether the pod has the rule that TieToGang adds.
func TiedToGang(spec *corev1.PodSpec, gang, key string) bool {
	return slices.ContainsFunc(RequiredPodAffinity(spec), func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey == key && term.LabelSelector != nil && term.LabelSelector.MatchLabels[LabelGang] == gang
	})
}
