package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/topology/detect"
)

// nodesSampled keeps the Tab key quick on a large cluster.
const nodesSampled = 500

// JobFlags completes the flags of job create that name a topology or one of its levels.
func JobFlags() map[string]root.Completer {
	return map[string]root.Completer{
		"topology": topologyNames(),
		"pack": func(ctx context.Context, c *root.Connection, at root.Position) ([]string, error) {
			return levelNames(ctx, c, at.Flag("topology"))
		},
	}
}

func topologyNames() root.Completer { return root.NamesOf(api.GroupVersion().WithKind(api.Kind)) }

// levelNames returns the levels of one topology, or of all if the name is empty.
func levelNames(ctx context.Context, reader client.Reader, topology string) ([]string, error) {
	bindings, err := listBindings(ctx, reader)
	var levels []string
	for _, binding := range bindings {
		if topology == "" || binding.Name == topology {
			levels = append(levels, binding.Domains()...)
		}
	}
	return levels, err
}

// completeDepth falls back on detection, as topology get does.
func completeDepth(ctx context.Context, c *root.Connection, at root.Position) ([]string, error) {
	levels, err := levelNames(ctx, c, append(slices.Clone(at.Args), "")[0])
	if len(levels) > 0 || len(at.Args) > 0 {
		return levels, err
	}
	nodes, err := sampleNodes(ctx, c)
	found, _ := detect.Levels(nodes, nil)
	for _, level := range found {
		levels = append(levels, level.Domain)
	}
	return levels, err
}

// completeLevel offers the levels that would be detected, and after DOMAIN= every node label.
func completeLevel(ctx context.Context, c *root.Connection, at root.Position) ([]string, error) {
	nodes, err := sampleNodes(ctx, c)
	offered := map[string]bool{}
	if domain, _, ok := strings.Cut(at.Word, "="); ok {
		for _, node := range nodes {
			for key := range node.Labels {
				offered[domain+"="+key] = true
			}
		}
	} else {
		found, _ := detect.Levels(nodes, nil)
		for _, level := range found {
			offered[level.Domain+"="+level.Key] = true
		}
	}
	return slices.Collect(maps.Keys(offered)), err
}

// sampleNodes returns nodes that have only their metadata.
func sampleNodes(ctx context.Context, reader client.Reader) ([]*corev1.Node, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	err := reader.List(ctx, list, client.Limit(nodesSampled))
	nodes := make([]*corev1.Node, len(list.Items))
	for i, item := range list.Items {
		nodes[i] = &corev1.Node{ObjectMeta: item.ObjectMeta}
	}
	return nodes, err
}
