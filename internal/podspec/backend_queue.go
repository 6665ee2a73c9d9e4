package podspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Where users name a queue, on the job or its roles.
const (
	// KeyKAIQueue is a label, or else an annotation.
	KeyKAIQueue            = "kai.scheduler/queue"
	AnnotationVolcanoQueue = "scheduling.grove.io/volcano-queue"
)

// LabelKAINodePool is the part of the cluster that one of KAI's schedulers serves.
const LabelKAINodePool = "kai.scheduler/node-pool"

// annotationQueue lists, on a gang, every queue that its job names. They are
// judged only there, so that a scheduler that is not installed is reported first.
const annotationQueue = "grove.io/queue"

func queues(backend Backend, job metav1.Object, roles []Role) []string {
	var names []string
	switch backend {
	case KAI:
		names = append(names, cmp.Or(job.GetLabels()[KeyKAIQueue], job.GetAnnotations()[KeyKAIQueue]))
		for _, role := range roles {
			names = append(names, cmp.Or(role.Labels[KeyKAIQueue], role.Annotations[KeyKAIQueue]))
		}
		if cmp.Or(names...) == "" {
			return []string{kaiDefaultQueue(job, roles)}
		}
	case Volcano:
		ofJob := job.GetAnnotations()[AnnotationVolcanoQueue]
		names = append(names, ofJob)
		for _, role := range roles {
			names = append(names, cmp.Or(role.Annotations[AnnotationVolcanoQueue], ofJob, "default"))
		}
	case Coscheduling, Native:
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// kaiDefaultQueue is the one that KAI itself gives a job that names none.
func kaiDefaultQueue(job metav1.Object, roles []Role) string {
	project := firstLabel("project", job, roles)
	if pool := firstLabel(LabelKAINodePool, &metav1.ObjectMeta{}, roles); project != "" && pool != "" {
		return project + "-" + pool
	}
	return cmp.Or(project, "default-queue")
}

// QueueOf returns the one queue of a gang that is handed to KAI or Volcano.
// A gang that belongs to no job names it as a job would.
func QueueOf(gang metav1.Object) (string, error) {
	backend, setting := Backend(gang.GetLabels()[KeyBackend]), "label "+KeyKAIQueue
	if backend == Volcano {
		setting = "annotation " + AnnotationVolcanoQueue
	}
	names := queues(backend, gang, []Role{{}})
	if listed := gang.GetAnnotations()[annotationQueue]; listed != "" {
		names = strings.Split(listed, ",")
	}
	// Both have a default, so there is at least one.
	switch {
	case len(names) > 1:
		return "", fmt.Errorf("the job and its roles name the queues %s, and a gang has only one; set %s on the job alone", strings.Join(names, " and "), setting)
	case len(validation.IsDNS1123Subdomain(names[0])) > 0:
		return "", fmt.Errorf("%q cannot be a queue's name; use lower-case letters, digits, '-' and '.' in %s", names[0], setting)
	}
	return names[0], nil
}
