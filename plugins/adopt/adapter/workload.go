package adapter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Workload turns a job's description into that which all kinds share. The caller adds the stored gangs and the topology.
func (a Adapter) Workload(obj client.Object, job Job, pods []*corev1.Pod) (workload.Workload, error) {
	w := workload.Workload{Job: obj, Kind: a.GroupVersionKind, Finite: job.Finite, NeverRecreated: job.NeverRecreated, Adopted: true}
	w.RunRecord, w.ReadOnly = gangapi.RunRecordOf(obj, obj.GetUID()), a.SuspendField == nil
	if job.Hold != HoldNever && job.End == nil {
		w.SuspendField = a.SuspendField
	}
	if job.Suspended && !Held(obj) {
		w.Suspended = job.End == nil
		return w, nil
	}
	if err := CheckSize(job.Pods()); err != nil {
		return w, err
	}
	selected := job.selectPods(pods)
	for _, gang := range job.Gangs {
		g := workload.Gang{Name: a.GangName(obj.GetName(), gang.Part), Pack: gang.Pack, Groups: gang.Groups}
		if gang.Scaled {
			g.Base = w.Gangs[0].Name
		}
		for _, set := range kube.Pointers(gang.PodSets) {
			g.PodSets = append(g.PodSets, set.describe(obj, gang.Part, selected[set]))
		}
		if count := unfinished(g); count > gangapi.MaxPodsPerGang {
			return w, fmt.Errorf("it has a gang of %d pods, and Grove admits at most %d together; lower the counts, or use several jobs", count, gangapi.MaxPodsPerGang)
		}
		if err := a.addPacks(&g, obj, gang); err != nil {
			return w, err
		}
		if g.Base != "" {
			// The job's own pack is about all its pods.
			g.ReplicaPack, _ = annotations(obj.GetAnnotations()).levels() // addPacks has checked them
			w.Gangs[0].ReplicaPack = g.ReplicaPack
		}
		w.Gangs = append(w.Gangs, g)
	}
	return w, nil
}

// CheckSize refuses a job of too many pods. An adapter whose description grows with them calls it first.
func CheckSize(pods int64) error {
	if pods > gangapi.MaxReplicas {
		return fmt.Errorf("it has %d pods at once, and Grove admits at most %d in a job; lower the counts, or use several jobs", pods, gangapi.MaxReplicas)
	}
	return nil
}

func unfinished(g workload.Gang) (count int) {
	for _, set := range g.PodSets {
		count += len(set.Missing) + len(set.Pods) - int(Succeeded(set.Pods))
	}
	return count
}

// Pods is how many the job should have.
func (j Job) Pods() (count int64) {
	for _, gang := range j.Gangs {
		for _, set := range gang.PodSets {
			count += max(int64(set.Replicas), int64(len(set.Pods)))
		}
	}
	return count
}

// GangName has dots, and so is that of no gang of a kind that Grove serves. It is a valid label value.
func (a Adapter) GangName(job, part string) string {
	if part != "" {
		job += "." + part
	}
	return kube.Abbreviate(job, validation.LabelValueMaxLength-len(a.Name())-1) + "." + a.Name()
}

func (s PodSet) describe(job client.Object, part string, selected []*corev1.Pod) workload.PodSet {
	set := workload.PodSet{Name: s.Name, Role: cmp.Or(s.Role, s.Name), Minimum: s.Minimum, Pack: s.Pack, Rank: s.Rank, Pods: s.Pods}
	if s.Selector == nil {
		return set
	}
	set.Selection = &gangapi.PodSelection{MatchLabels: s.Selector, Replicas: s.Replicas, DeferredReplicas: s.Deferred}
	set.Pods = selected
	ranks := sets.New[int]()
	for _, pod := range set.Pods {
		if rank, ok := s.Rank.Of(pod); ok {
			ranks.Insert(rank)
		}
	}
	stem := strings.Join(slices.DeleteFunc([]string{job.GetName(), part, s.Name}, func(word string) bool { return word == "" }), "-")
	// The API server warns of a dot in a pod's name, even in a dry run.
	stem = strings.ReplaceAll(strings.ToLower(stem), ".", "-")
	for rank := 0; len(set.Pods)+len(set.Missing) < int(s.Replicas); rank++ {
		if !ranks.Has(rank) {
			set.Missing = append(set.Missing, workload.Slot{Name: stem + "-" + strconv.Itoa(rank), Index: rank})
		}
	}
	set.NewPod = func(slot workload.Slot) *corev1.Pod {
		pod := &corev1.Pod{Spec: *s.Template.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
			Namespace: job.GetNamespace(), Name: slot.Name, Annotations: maps.Clone(s.Template.Annotations),
			Labels: kube.Merge(s.Template.Labels, s.Selector, s.Rank.LabelsOf(slot.Index)),
		}}
		podspec.AddGate(&pod.Spec)
		return pod
	}
	return set
}

// selectPods sorts the members among the pod sets that have a selector.
func (j Job) selectPods(pods []*corev1.Pod) map[*PodSet][]*corev1.Pod {
	var index members.Index[*PodSet]
	for _, gang := range j.Gangs {
		for _, set := range kube.Pointers(gang.PodSets) {
			if set.Selector != nil {
				index.AddSelector(set.Selector, set)
			}
		}
	}
	selected := map[*PodSet][]*corev1.Pod{}
	for _, pod := range pods {
		if set, found := index.Find(pod); found && members.Selectable(pod) {
			selected[set] = append(selected[set], pod)
		}
	}
	return selected
}

// ReadTopology looks up the binding that the job names, or else the cluster's only one, if its packs name levels.
func ReadTopology(ctx context.Context, reader client.Reader, w workload.Workload) (workload.Topology, error) {
	if len(w.Levels()) == 0 {
		return workload.Topology{}, nil
	}
	return workload.ReadAnnotatedTopology(ctx, reader, w.Job)
}
