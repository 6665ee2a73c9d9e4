// Package lws adapts LeaderWorkerSet.
package lws

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	prefix = "leaderworkerset.sigs.k8s.io/"

	labelName          = prefix + "name"
	labelGroupIndex    = prefix + "group-index"
	labelGroupKey      = prefix + "group-key"
	labelSubGroupIndex = prefix + "subgroup-index"
	labelSubGroupKey   = prefix + "subgroup-key"
	labelWorkerIndex   = prefix + "worker-index"
	labelRevision      = prefix + "template-revision-hash"

	annotationSize              = prefix + "size"
	annotationExclusive         = prefix + "exclusive-topology"
	annotationSubGroupExclusive = prefix + "subgroup-exclusive-topology"
)

// Adapter is that of leaderworkerset.x-k8s.io/v1 LeaderWorkerSet.
func Adapter() adapter.Adapter {
	return adapter.Adapter{
		Kind: workload.Kind{
			GroupVersionKind: schema.GroupVersionKind{Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"},
			Resource:         "leaderworkersets", Names: []string{"lws", "leaderworkerset", "leaderworkersets"}, NameOf: nameOf,
		},
		Object: &LeaderWorkerSet{}, List: &List{},
		TemplatePaths:  []string{"spec.leaderWorkerTemplate.leaderTemplate", "spec.leaderWorkerTemplate.workerTemplate"},
		Templates:      adapter.Typed(templates),
		ID:             client.Object.GetName,
		IDOf:           adapter.Label(labelName),
		PodAnnotations: []string{annotationSize},
		Describe:       adapter.Describer(describe),
		Leaders:        true,
	}
}

func nameOf(pod metav1.Object) string { return pod.GetLabels()[labelName] }

func templates(set *LeaderWorkerSet) []*corev1.PodTemplateSpec {
	if set.Spec.Group.Leader == nil {
		return []*corev1.PodTemplateSpec{&set.Spec.Group.Worker}
	}
	return []*corev1.PodTemplateSpec{set.Spec.Group.Leader, &set.Spec.Group.Worker}
}

func describe(set *LeaderWorkerSet, pods []*corev1.Pod) (adapter.Job, error) {
	job := adapter.Job{PodLabels: map[string]string{labelName: set.Name}}
	replicas := ptr.Deref(set.Spec.Replicas, 1)
	if err := adapter.CheckSize(int64(replicas) * int64(max(set.Spec.Group.Size, 1))); err != nil {
		return job, err
	}
	groups := map[int][]*corev1.Pod{}
	for index := range int(replicas) {
		groups[index] = nil
	}
	// A rolling update adds groups beyond the replicas.
	for _, pod := range pods {
		if index, err := strconv.Atoi(pod.Labels[labelGroupIndex]); err == nil && (!kube.Deleting(pod) || podspec.Held(pod)) {
			groups[index] = append(groups[index], pod)
		}
	}
	var total int64
	for _, index := range slices.Sorted(maps.Keys(groups)) {
		// The pods may give other sizes than the spec.
		g := newGroup(set, index, groups[index])
		total += int64(g.size)
		if err := adapter.CheckSize(total); err != nil {
			return job, err
		}
		job.Gangs = append(job.Gangs, g.gang())
	}
	return job, nil
}

// group is a leader and its workers.
type group struct {
	set      *LeaderWorkerSet
	index    string
	size     int32
	selector map[string]string
	leader   *corev1.Pod
}

func newGroup(set *LeaderWorkerSet, index int, pods []*corev1.Pod) group {
	g := group{set: set, index: strconv.Itoa(index), size: max(set.Spec.Group.Size, 1)}
	g.selector = map[string]string{labelName: set.Name, labelGroupIndex: g.index}
	if i := slices.IndexFunc(pods, isLeader); i >= 0 {
		g.leader = pods[i]
	}
	// The successor of a held leader may have any revision.
	if len(pods) == 0 || g.leader != nil && podspec.Held(g.leader) {
		return g
	}
	// Old workers may outlive their leader for a moment. They must not make up the minimum of an updated one.
	leader := cmp.Or(g.leader, pods[0])
	if revision := leader.Labels[labelRevision]; revision != "" {
		g.selector[labelRevision] = revision
	}
	// Workers are made in the number that the spec has at the time, whatever their leader's annotation says.
	for _, pod := range pods {
		size, err := strconv.ParseInt(pod.Annotations[annotationSize], 10, 32)
		if err == nil && size > 1 && size <= gangapi.MaxReplicas && !isLeader(pod) && pod.Labels[labelRevision] == leader.Labels[labelRevision] {
			g.size = int32(size)
		}
	}
	return g
}

func isLeader(pod *corev1.Pod) bool { return pod.Labels[labelWorkerIndex] == "0" }

func (g group) leaderName() string { return g.set.Name + "-" + g.index }

// gang has the leader's pod set first, since the workers' selector matches the leader too.
func (g group) gang() adapter.Gang {
	spec := &g.set.Spec
	leader := adapter.PodSet{
		Name: "leader", Replicas: 1, Minimum: 1, Rank: gangapi.RankBy(labelWorkerIndex),
		Selector: kube.Merge(g.selector, map[string]string{labelWorkerIndex: "0"}),
	}
	if spec.Group.Leader != nil {
		leader.Template = g.template(*spec.Group.Leader)
	} else {
		leader.Role, leader.Template = "worker", g.template(spec.Group.Worker)
	}
	gang := adapter.Gang{Part: g.index, Leader: g.leader, PodSets: []adapter.PodSet{leader}}
	if key := g.set.Annotations[annotationExclusive]; key != "" {
		gang.Pack = workload.Pack{Required: key, ByLabel: true}
	}
	if key := g.set.Annotations[annotationSubGroupExclusive]; key != "" && spec.Group.SubGroupPolicy.Size > 0 {
		g.addSubGroups(&gang, key)
	} else if g.size > 1 {
		gang.PodSets = append(gang.PodSets, g.workers(1, g.size))
	}
	return gang
}

// workers is the pod set of those from one index up to another.
func (g group) workers(first, end int32) adapter.PodSet {
	set := adapter.PodSet{
		Name: "worker", Role: "worker", Template: g.template(g.set.Spec.Group.Worker), Selector: g.selector,
		Replicas: end - first, Minimum: end - first, Rank: gangapi.RankBy(labelWorkerIndex),
	}
	set.Rank.First = first
	// With an exclusive topology they are created once the leader is bound.
	if g.set.Spec.StartupPolicy == "LeaderReady" || g.set.Annotations[annotationExclusive] != "" {
		set.Deferred = set.Replicas
	}
	return set
}

// addSubGroups adds the workers of each subgroup as a pod set with a domain of its own.
func (g group) addSubGroups(gang *adapter.Gang, key string) {
	policy, pack := g.set.Spec.Group.SubGroupPolicy, workload.Pack{Required: key, ByLabel: true}
	isolate := func(template *corev1.PodTemplateSpec, index string) {
		template.Labels = kube.Merge(template.Labels, map[string]string{labelSubGroupKey: adapter.ExclusiveID(g.leaderName(), index)})
		adapter.Exclusive(template, key, labelSubGroupKey)
	}
	// If only the workers divide evenly, the leader comes on top of the first subgroup.
	var offset int32
	if g.size%policy.Size != 0 && (g.size-1)%policy.Size == 0 {
		offset = 1
	}
	withLeader := policy.Type != "LeaderExcluded"
	if withLeader {
		isolate(gang.PodSets[0].Template, "0")
	}
	for first := int32(1); first < g.size; {
		number := (first - offset) / policy.Size
		index := strconv.Itoa(int(number))
		set := g.workers(first, min(offset+(number+1)*policy.Size, g.size))
		set.Name, set.Selector = "worker."+index, kube.Merge(g.selector, map[string]string{labelSubGroupIndex: index})
		if isolate(set.Template, index); number == 0 && withLeader {
			gang.Groups = []workload.Group{{Name: "subgroup-0", PodSets: []string{"leader", set.Name}, Pack: pack}}
		} else {
			set.Pack = pack
		}
		gang.PodSets, first = append(gang.PodSets, set), first+set.Replicas
	}
}

// template has what the webhook adds to the pods, as far as it decides their nodes.
func (g group) template(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	template.Labels = kube.Merge(template.Labels, map[string]string{labelGroupKey: adapter.ExclusiveID(g.set.Namespace, g.leaderName())})
	if key := g.set.Annotations[annotationExclusive]; key != "" {
		adapter.Exclusive(&template, key, labelGroupKey)
	}
	return &template
}
