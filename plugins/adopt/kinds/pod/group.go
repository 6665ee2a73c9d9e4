package pod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Kueue's labels and annotations for a group of pods.
const (
	// KeyGroup, as a label or an annotation, names the group.
	KeyGroup = kueuePrefix + "pod-group-name"
	// AnnotationTotal is its size.
	AnnotationTotal = kueuePrefix + "pod-group-total-count"
	// LabelRank numbers its pods, unless annotationRankLabel names another label that does.
	LabelRank           = kueuePrefix + "pod-group-pod-index"
	annotationRankLabel = kueuePrefix + "pod-group-pod-index-label"
	// annotationRole is equal for the pods of one pod set.
	annotationRole = kueuePrefix + "role-hash"
	// annotationServing says that the group never ends.
	annotationServing = kueuePrefix + "pod-group-serving"
	// annotationFastAdmission says that its first pods must not wait for the others.
	annotationFastAdmission = kueuePrefix + "pod-group-fast-admission"
)

// maxTotal keeps the PodGang, which names every pod, within the size of an object.
const maxTotal = 4096

func describeGroup(pods []*corev1.Pod) (adapter.Job, error) {
	// A pod that has failed may have been replaced for its wrong settings.
	judged := ByAge(kube.Filter(pods, members.Selectable))
	if len(judged) == 0 {
		return describe(pods, 1)
	}
	total := 0
	for _, pod := range judged {
		text, given := pod.Annotations[AnnotationTotal]
		switch count, err := strconv.Atoi(text); {
		case !given:
			return adapter.Job{}, fmt.Errorf("pod %s lacks the annotation %s; set it to the number of pods in the group", pod.Name, AnnotationTotal)
		case err != nil || count < 1 || count > maxTotal:
			return adapter.Job{}, fmt.Errorf("the annotation %s of pod %s is %q; make it the number of pods in the group, from 1 to %d", AnnotationTotal, pod.Name, text, maxTotal)
		case total > 0 && count != total:
			return adapter.Job{}, fmt.Errorf("the annotation %s is %d on pod %s and %d on pod %s; make it the same on all pods of the group", AnnotationTotal, total, judged[0].Name, count, pod.Name)
		default:
			total = count
		}
		if text, given := pod.Labels[rankLabel(pod)]; given {
			if _, ok := Rank(pod).Of(pod); !ok {
				return adapter.Job{}, fmt.Errorf("the label %s of pod %s is %q; make it the pod's rank, a number from 0", rankLabel(pod), pod.Name, text)
			}
		}
	}
	return describe(pods, total)
}

func rankLabel(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[annotationRankLabel], LabelRank)
}

// Rank is how the pods of this one's group are numbered.
func Rank(pod *corev1.Pod) *gangapi.Rank { return gangapi.RankBy(rankLabel(pod)) }

// describe makes one gang of up to total pods.
func describe(pods []*corev1.Pod, total int) (adapter.Job, error) {
	pods = ByAge(pods)
	says := func(key string) bool {
		return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.Annotations[key] == "true" })
	}
	counted, failed := kube.Filter(pods, members.Selectable), kube.Filter(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed && !kube.Deleting(pod) })
	gated := func(pod *corev1.Pod) bool { return podspec.Gated(&pod.Spec) }
	d := adapter.Job{Failures: int32(len(failed))}
	d.Finite = !says(annotationServing) && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
	})

	// A surplus pod waits to be a replacement.
	passed, waiting := slices.DeleteFunc(slices.Clone(counted), gated), kube.Filter(counted, gated)
	counted = slices.Concat(passed, waiting[:min(max(total-len(passed), 0), len(waiting))])
	if !slices.ContainsFunc(counted, adapter.Alive) {
		switch succeeded := len(counted); {
		case says(annotationServing):
		case succeeded < total && len(failed) > 0:
			d.End = &adapter.End{Failed: true, Message: fmt.Sprintf("pod %s has failed, and no pod is left running", failed[0].Name)}
		case succeeded > 0:
			d.End = &adapter.End{}
		}
		return d, nil
	}
	d.NeverRecreated = slices.ContainsFunc(counted, func(pod *corev1.Pod) bool { return !recreated(pod) })

	shapes := podSets(counted, pods)
	// While the group runs, a replacement waits for no other, since that may never come.
	runs := slices.ContainsFunc(passed, func(pod *corev1.Pod) bool { return adapter.Alive(pod) && pod.Labels[podspec.LabelGang] != "" })
	if missing := int32(total - len(counted)); missing > 0 && !runs && !says(annotationFastAdmission) {
		last := &shapes[len(shapes)-1]
		last.Replicas, last.Minimum = last.Replicas+missing, last.Minimum+missing
	}
	d.Gangs = []adapter.Gang{{PodSets: shapes}}
	return d, nil
}

// podSets sorts the members by shape, since Kueue's topology annotations are about the pods of one shape.
// The pods that are no members only tell where a pod set's ranks begin.
func podSets(members, all []*corev1.Pod) (shapes []adapter.PodSet) {
	slices.SortFunc(members, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(Rank(a).Position(a), Rank(b).Position(b)), kube.ComparePods(a, b))
	})
	index, names := map[string]int{}, map[string]int{}
	for _, pod := range members {
		shape := shapeOf(pod)
		if _, seen := index[shape]; !seen {
			name := "main"
			if len(pod.Spec.Containers) > 0 {
				name = pod.Spec.Containers[0].Name
			}
			if names[name]++; names[name] > 1 {
				name += "." + strconv.Itoa(names[name])
			}
			template := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: only(pod.Annotations, adapter.TopologyAnnotations()...)}, Spec: pod.Spec}
			index[shape], shapes = len(shapes), append(shapes, adapter.PodSet{Name: name, Template: template})
		}
		set := &shapes[index[shape]]
		set.Pods, set.Replicas, set.Minimum = append(set.Pods, pod), set.Replicas+1, set.Minimum+1
	}
	for _, pod := range all {
		rank, ranked := Rank(pod).Of(pod)
		if i, found := index[shapeOf(pod)]; found && ranked && (shapes[i].Rank == nil || rank < int(shapes[i].Rank.First)) {
			shapes[i].Rank = Rank(pod)
			shapes[i].Rank.First = int32(rank)
		}
	}
	return shapes
}

// shapeOf leaves out the node rules, which change when a pod is released.
func shapeOf(pod *corev1.Pod) string {
	shape := pod.Annotations[annotationRole]
	if shape == "" {
		for _, c := range pod.Spec.Containers {
			shape += gangapi.FormatResources(c.Resources.Requests)
		}
	}
	return fmt.Sprint(shape, only(pod.Annotations, adapter.TopologyAnnotations()...))
}

// Surplus returns the gated pods that a group's description leaves out.
func Surplus(job adapter.Job, pods []*corev1.Pod) []*corev1.Pod {
	members := sets.New[*corev1.Pod]()
	for _, gang := range job.Gangs {
		for _, set := range gang.PodSets {
			members.Insert(set.Pods...)
		}
	}
	return kube.Filter(pods, func(pod *corev1.Pod) bool { return adapter.Alive(pod) && podspec.Gated(&pod.Spec) && !members.Has(pod) })
}

// Why such a pod waits, and what to do.
const (
	SurplusCause  = "its group has as many pods as the annotation " + AnnotationTotal + " says, so it starts only if one of them fails or is deleted"
	SurplusRemedy = "delete it, or raise that number on all pods of the group"
)

// Workload describes some pods. If their settings are wrong it also returns the error,
// with a gang that keeps the gated pods back and gives that as its reason.
func Workload(a adapter.Adapter, head client.Object, pods []*corev1.Pod) (adapter.Job, workload.Workload, error) {
	job, err := a.Describe(head, pods)
	if err == nil {
		var w workload.Workload
		if w, err = a.Workload(head, job, pods); err == nil {
			return job, w, nil
		}
	}
	set := workload.PodSet{Name: "main", Role: "main", Pods: kube.Filter(pods, members.Selectable)}
	// Pods that run are not below their minimum for a newcomer's mistake.
	passed := len(kube.Filter(set.Pods, func(pod *corev1.Pod) bool { return !podspec.Gated(&pod.Spec) }))
	set.Minimum = int32(cmp.Or(passed, len(set.Pods)))
	w := workload.Workload{
		Job: head, Kind: a.GroupVersionKind, Adopted: true, NeverRecreated: true,
		Annotations: map[string]string{gangapi.AnnotationBlocked: kube.Shorten(err.Error())},
	}
	if slices.ContainsFunc(pods, adapter.Alive) {
		set.Pods = ByAge(set.Pods)[:min(len(set.Pods), maxTotal)]
		w.Gangs = []workload.Gang{{Name: a.GangName(head.GetName(), ""), PodSets: []workload.PodSet{set}}}
	}
	return adapter.Job{}, w, err
}
