package members

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Of returns the pods of each of the gang's groups, in order of rank. It is for the controllers that keep no model of the cluster.
func Of(ctx context.Context, reader client.Reader, g *gangapi.PodGang) ([][]*corev1.Pod, error) {
	pods, err := candidates(ctx, reader, g)
	if err != nil {
		return nil, err
	}
	byName := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byName[pod.Name] = pod
	}
	for name := range Named(g) {
		pod := &corev1.Pod{}
		if err := reader.Get(ctx, name, pod); client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("read pod %s: %w", name.Name, err)
		} else if err == nil {
			byName[pod.Name] = pod
		}
	}

	var index Index[int]
	index.AddGang(g, func(group int) int { return group })
	groups := make([][]*corev1.Pod, len(g.Spec.PodGroups))
	for _, pod := range byName {
		if i, found := index.Find(pod); found {
			groups[i] = append(groups[i], pod)
		}
	}
	for i, group := range g.Spec.PodGroups {
		slices.SortFunc(groups[i], func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(group.Rank.Position(a), group.Rank.Position(b)), kube.ComparePods(a, b))
		})
	}
	return groups, nil
}

// candidates lists once for all groups that select their pods, by the labels that their selections have in common.
func candidates(ctx context.Context, reader client.Reader, g *gangapi.PodGang) ([]*corev1.Pod, error) {
	var common map[string]string
	for _, group := range g.Spec.PodGroups {
		switch {
		case group.Selection == nil:
		case common == nil:
			common = maps.Clone(group.Selection.MatchLabels)
		default:
			maps.DeleteFunc(common, func(key, value string) bool { return group.Selection.MatchLabels[key] != value })
		}
	}
	var list corev1.PodList
	if common != nil {
		if err := reader.List(ctx, &list, client.InNamespace(g.Namespace), client.MatchingLabels(common)); err != nil {
			return nil, fmt.Errorf("list the pods of gang %s: %w", g.Name, err)
		}
	}
	return kube.Filter(kube.Pointers(list.Items), Selectable), nil
}
