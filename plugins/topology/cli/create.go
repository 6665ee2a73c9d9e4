package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/topology/detect"
)

type createCommand struct {
	root.Host
	detect, overwrite bool
	levels            []string
	selector          string
	dryRun            *root.DryRun
	output            root.Output
}

func newCreate(host root.Host) *cobra.Command {
	o := &createCommand{Host: host}
	cmd := &cobra.Command{
		Use:   "create NAME (--detect | --level DOMAIN=KEY...)",
		Short: "Create a topology, by detecting its levels from node labels or by listing them",
		Long: `Create a topology (a ClusterTopologyBinding). It says which node label stands for each level of the
cluster, such as zone, block or rack, so that a job can ask for all its pods to be in one rack.

--detect looks for node labels that form a hierarchy, and prints the levels that it finds.
--level names a level and its label yourself. Together with --detect, it adds or renames a level.`,
		Example: `  kubectl grove topology create default --detect
  kubectl grove topology create default --detect --dry-run=client -o yaml
  kubectl grove topology create h100 --level block=example.com/block --level rack=example.com/rack`,
		Args: root.RangeArgs(1, 1, "a topology"),
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.detect, "detect", false, "detect the levels from the nodes' labels")
	flags.StringArrayVar(&o.levels, "level", nil, "DOMAIN=KEY, a level's name and its node label; repeat it, widest first")
	flags.StringVarP(&o.selector, "selector", "l", "", "look only at the nodes with these labels")
	flags.BoolVar(&o.overwrite, "overwrite", false, "replace the levels if the topology already exists")
	o.dryRun, o.output = root.NewDryRun(cmd), root.NewOutput(cmd, false)
	root.CompleteFlag(cmd, "level", host.Complete(completeLevel))
	return cmd
}

func (o *createCommand) run(ctx context.Context, name string) error {
	printObject, err := o.output.Chosen()
	if err != nil {
		return err
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q is not a valid topology name; use lower-case letters, digits, '-' and '.'", name)
	}
	binding := &api.ClusterTopologyBinding{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if binding.Spec.Levels, err = parseLevels(o.levels); err != nil {
		return err
	}
	if !o.detect && len(o.levels) == 0 {
		return errors.New("give --detect, or list the levels with --level DOMAIN=KEY")
	}

	var c *root.Connection
	if o.detect || !o.dryRun.Local() {
		if c, err = o.Connect(ctx); err != nil {
			return err
		}
		if binding.Spec.Levels, err = o.examine(ctx, c, binding.Spec.Levels); err != nil {
			return err
		}
	}
	action := "created"
	if !o.dryRun.Local() {
		if action, err = o.store(ctx, o.dryRun.Writer(c), binding); err != nil {
			return err
		}
	}
	if err := o.report(binding, action, printObject); err != nil || o.dryRun.On() {
		return err
	}
	jobs, err := users(ctx, c, name)
	if err != nil {
		o.Warn("could not look for jobs that wait for the topology: " + kube.Explain(err).Error())
	}
	reconcile(ctx, c, jobs)
	return nil
}

func parseLevels(flags []string) ([]api.Level, error) {
	var levels []api.Level
	for _, flag := range flags {
		domain, key, ok := strings.Cut(flag, "=")
		var fault string
		switch {
		case !ok:
			fault = "write DOMAIN=KEY, as in rack=example.com/rack"
		case len(validation.IsDNS1035Label(domain)) > 0:
			fault = "a level's name must have only lower-case letters, digits and '-', and start with a letter"
		case len(validation.IsQualifiedName(key)) > 0 || len(key) > api.MaxKeyLength:
			fault = fmt.Sprintf("give a node label's key of at most %d characters; see kubectl get nodes --show-labels", api.MaxKeyLength)
		case slices.ContainsFunc(levels, func(l api.Level) bool { return l.Domain == domain || l.Key == key }):
			fault = "an earlier --level has the same domain or key; use each once"
		case len(levels) == api.MaxLevels:
			fault = fmt.Sprintf("a topology has at most %d levels", api.MaxLevels)
		}
		if fault != "" {
			return nil, fmt.Errorf("--level=%q: %s", flag, fault)
		}
		levels = append(levels, api.Level{Domain: domain, Key: key})
	}
	return levels, nil
}

// examine shows how the nodes fall under the levels, which it detects if asked to.
func (o *createCommand) examine(ctx context.Context, reader client.Reader, stated []api.Level) ([]api.Level, error) {
	nodes, err := listNodes(ctx, reader, o.selector)
	switch {
	case kube.Denied(err) && !o.detect:
		return stated, nil
	case err != nil:
		return nil, err
	}
	found := detect.Measure(nodes, stated)
	var omitted []detect.Omission
	if o.detect {
		if found, omitted = detect.Levels(nodes, stated); len(found) == 0 {
			return nil, fmt.Errorf("detected no topology labels on %s; list the levels with --level DOMAIN=KEY", view.Plural(len(nodes), "node"))
		}
	}

	table := view.Table{Header: []string{"LEVEL", "NODE LABEL", "DOMAINS", "NODES"}}
	for _, level := range found {
		table.Add(level.Domain, level.Key, strconv.Itoa(level.Domains), fmt.Sprintf("%d/%d", level.Nodes, len(nodes)))
	}
	if err := table.Write(o.ErrOut()); err != nil {
		return nil, err
	}
	for _, omission := range omitted {
		if slices.ContainsFunc(stated, func(l api.Level) bool { return l.Key == omission.Key }) {
			return nil, fmt.Errorf("label %s does not fit the hierarchy of the other levels: %s; remove its --level, or leave out --detect", omission.Key, omission.Reason)
		}
		o.Note("Left out %s: %s.", omission.Key, omission.Reason)
	}
	for _, level := range found {
		if level.Nodes == 0 {
			o.Warn(fmt.Sprintf("no node has the label %s, so jobs that require one %s will wait", level.Key, level.Domain))
		}
	}
	for _, crossing := range detect.Crossings(nodes, levelsOf(found)) {
		o.Warn(crossing + "; list the levels from widest to narrowest, and give each domain a unique label value")
	}
	return levelsOf(found), nil
}

func levelsOf(found []detect.Level) []api.Level {
	levels := make([]api.Level, len(found))
	for i, level := range found {
		levels[i] = level.Level
	}
	return levels
}

func listNodes(ctx context.Context, reader client.Reader, selector string) ([]*corev1.Node, error) {
	parsed, err := root.ParseSelector(selector)
	if err != nil {
		return nil, err
	}
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, client.MatchingLabelsSelector{Selector: parsed}); err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return kube.Pointers(nodes.Items), nil
}

// store changes a topology only if told to, because running jobs go by its levels.
func (o *createCommand) store(ctx context.Context, c client.Client, binding *api.ClusterTopologyBinding) (action string, err error) {
	live := &api.ClusterTopologyBinding{}
	switch err := c.Get(ctx, client.ObjectKeyFromObject(binding), live); {
	case meta.IsNoMatchError(err):
		return "", errNotServed
	case client.IgnoreNotFound(err) != nil:
		return "", fmt.Errorf("read topology %s: %w", binding.Name, err)
	case err != nil:
		return "created", c.Create(ctx, binding)
	case slices.Equal(live.Spec.Levels, binding.Spec.Levels):
		*binding = *live
		return "unchanged", nil
	case !o.overwrite:
		return "", fmt.Errorf("topology %s exists with other levels (%s); pass --overwrite to replace them, or choose another name", live.Name, strings.Join(live.Domains(), ", "))
	default:
		live.Spec.Levels = binding.Spec.Levels
		*binding = *live
		return "configured", c.Update(ctx, binding)
	}
}

func (o *createCommand) report(binding *api.ClusterTopologyBinding, action string, printObject bool) error {
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return err
	}
	manifest, err := kube.Manifest(binding, scheme)
	switch {
	case err != nil:
		return err
	case printObject:
		return o.output.Print(o.Out(), manifest)
	}
	o.Say("%s %s%s", kube.Ref(manifest), action, o.dryRun.Suffix())
	return nil
}
