package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement/dra"
	"github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/topology/clustermap"
	"github.com/kubectl-grove/grove/plugins/topology/detect"
)

type getCommand struct {
	root.Host
	depth, selector string
	noHeaders       bool
	format          *root.Data
	watch           *root.Watch
	// told holds the remarks that have been made, which a watch must not repeat.
	told map[string]bool
}

func newGet(host root.Host) *cobra.Command {
	o := &getCommand{Host: host, told: map[string]bool{}}
	cmd := &cobra.Command{
		Use:   "get [NAME]",
		Short: "Show the cluster as a tree, with free GPUs and the jobs in each domain",
		Long: `Show the cluster as a tree of domains, such as zones, blocks and racks, down to its nodes.
Each line has the GPUs that are used and free, and the jobs that run there. In the bars, █ is used,
░ is free, and · is on a node that is cordoned or not ready. A job is marked (split) in a domain
if one of its gangs has pods both inside and outside that domain.

A second table shows, for each level, the domain with the most free GPUs and the one with the most
idle nodes, whose GPUs are all free. That is the largest job that could be packed at that level now.

NAME is needed only if the cluster has several topologies. If it has none, the levels are detected
from the nodes' labels.`,
		Example: "  kubectl grove topology get\n  kubectl grove topology get h100 --depth rack --watch\n  kubectl grove topology get -o json",
		Args:    root.RangeArgs(0, 1, "a topology"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.run(cmd.Context(), append(args, "")[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.depth, "depth", "", "stop the tree at this level, such as rack (default: show every node)")
	flags.StringVarP(&o.selector, "selector", "l", "", "show only the nodes with these labels")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "leave out the header lines")
	o.format, o.watch = root.NewData(cmd), root.NewWatch(cmd)
	cmd.ValidArgsFunction = host.CompleteNames(1, topologyNames())
	root.CompleteFlag(cmd, "depth", host.Complete(completeDepth))
	return cmd
}

func (o *getCommand) run(ctx context.Context, name string) error {
	asData, err := o.format.Chosen()
	if err != nil {
		return err
	}
	if _, err := root.ParseSelector(o.selector); err != nil {
		return err
	}
	c, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	return o.watch.Reports(ctx, c, o.format, func(ctx context.Context, reader client.Reader) (root.Report, error) {
		m, err := o.read(ctx, reader, name, c.Namespace)
		return func(w io.Writer, _ time.Time) error {
			if asData {
				return o.format.Write(w, m)
			}
			if o.noHeaders {
				return writeTables(w, mapTables(m, c.Namespace), false)
			}
			return draw(w, m, c.Namespace)
		}, err
	})
}

func (o *getCommand) read(ctx context.Context, reader client.Reader, name, namespace string) (*clustermap.Map, error) {
	m, err := o.readAll(ctx, reader, name)
	if kube.Denied(err) {
		m, err = o.readSummarised(ctx, reader, name, namespace)
	}
	if err == nil && o.depth != "" {
		m.Cut(o.depth)
	}
	return m, err
}

func (o *getCommand) readAll(ctx context.Context, reader client.Reader, name string) (*clustermap.Map, error) {
	nodes, err := listNodes(ctx, reader, o.selector)
	if err != nil {
		return nil, err
	}
	binding, err := o.binding(ctx, reader, name, nodes)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods); err != nil {
		return nil, fmt.Errorf("list the pods of all namespaces: %w", err)
	}
	devices, err := readDevices(ctx, reader)
	if err != nil && !kube.Denied(err) {
		return nil, err
	}
	if err != nil && o.first("devices") {
		o.Warn("GPUs that are offered through DRA are left out: " + err.Error())
	}
	return clustermap.Build(binding, nodes, kube.Pointers(pods.Items), o.JobKinds(), devices), nil
}

func (o *getCommand) first(remark string) bool {
	told := o.told[remark]
	o.told[remark] = true
	return !told
}

// readDevices returns an empty inventory with any error.
func readDevices(ctx context.Context, reader client.Reader) (*dra.Inventory, error) {
	var (
		offers  resourcev1.ResourceSliceList
		classes resourcev1.DeviceClassList
		claims  resourcev1.ResourceClaimList
		rules   resourcev1.DeviceTaintRuleList
	)
	for _, list := range []client.ObjectList{&offers, &classes, &claims} {
		if err := reader.List(ctx, list); err != nil {
			return dra.Snapshot(), fmt.Errorf("list devices: %w", err)
		}
		// Most clusters offer none, and then nothing else needs to be readable.
		if len(offers.Items) == 0 {
			return dra.Snapshot(), nil
		}
	}
	if err := reader.List(ctx, &rules); err != nil && !kube.Unavailable(err) {
		return dra.Snapshot(), fmt.Errorf("list devices: %w", err)
	}
	return dra.Snapshot(slices.Concat(kube.Objects(offers.Items), kube.Objects(classes.Items), kube.Objects(claims.Items), kube.Objects(rules.Items))...), nil
}

// binding returns the topology to draw, which must have the level of --depth.
func (o *getCommand) binding(ctx context.Context, reader client.Reader, name string, nodes []*corev1.Node) (*api.ClusterTopologyBinding, error) {
	binding, err := o.find(ctx, reader, name, nodes)
	if err == nil && o.depth != "" && binding.Depth(o.depth) < 0 {
		return nil, noSuchLevel("--depth", o.depth, binding)
	}
	return binding, err
}

// find falls back on detection, so that the map can be seen before anything is installed.
func (o *getCommand) find(ctx context.Context, reader client.Reader, name string, nodes []*corev1.Node) (*api.ClusterTopologyBinding, error) {
	bindings, err := listBindings(ctx, reader)
	if name == "" && len(bindings) == 0 && (err == nil || errors.Is(err, errNotServed)) {
		if o.first("detected") {
			o.Note("This cluster has no topology, so these levels were detected from node labels. A cluster administrator can save them with: kubectl grove topology create default --detect")
		}
		found, _ := detect.Levels(nodes, nil)
		binding := &api.ClusterTopologyBinding{Spec: api.ClusterTopologyBindingSpec{Levels: levelsOf(found)}}
		binding.Name = "(detected)"
		return binding, nil
	}
	if err != nil {
		return nil, err
	}
	return pick(bindings, name, "by name")
}
