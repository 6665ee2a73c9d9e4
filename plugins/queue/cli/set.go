package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

type setCommand struct {
	*writer
	settings  settings
	files     []string
	recursive bool
	output    root.Output
}

func newSet(host root.Host, plan Planner) *cobra.Command {
	o := &setCommand{}
	cmd := &cobra.Command{
		Use:   "set (NAME [flags] | -f FILE)",
		Short: "Change a queue, or apply Kueue's objects from files",
		Long: `Change a queue, with the same flags as queue create. Settings that you leave out are kept. Lowering a quota evicts nothing by itself, but other queues may then reclaim the excess.
With -f, create or update ClusterQueues, LocalQueues, ResourceFlavors, Cohorts, WorkloadPriorityClasses and Topologies as kubectl apply would.
With --dry-run=server it says which gangs would start, be evicted, or wait for another reason.`,
		Example: `  kubectl grove queue set vision --gpus 48 --dry-run=server
  kubectl grove queue set vision --namespaces vision,vision-dev,vision-eval --default
  kubectl grove queue set -f queues.yaml --dry-run=server`,
		Args: root.RangeArgs(0, 1, "a queue"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch _, err := o.output.Chosen(); {
			case err != nil:
				return err
			case len(o.files) > 0 && (len(args) > 0 || o.settings.given()):
				return errors.New("-f takes the queues from the file, so it cannot be combined with a name or other settings")
			case len(o.files) > 0:
				return o.fromFiles(cmd.Context(), cmd.Flag("namespace").Value.String())
			case len(args) == 0 || !o.settings.given():
				return errors.New("name a queue and what to change, or give -f FILE; see kubectl grove queue set --help")
			}
			return o.fromFlags(cmd.Context(), args[0])
		},
		ValidArgsFunction: host.CompleteNames(1, queueNames),
	}
	o.settings.addTo(cmd, host)
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "a YAML or JSON file, a folder of them, or - for stdin; may be repeated")
	cmd.Flags().BoolVarP(&o.recursive, "recursive", "R", false, "also read subfolders")
	root.CompleteFlag(cmd, "filename", root.Files)
	o.writer, o.output = newWriter(cmd, host, plan), root.NewOutput(cmd, false)
	o.addYes(cmd)
	return cmd
}

func (o *setCommand) fromFlags(ctx context.Context, name string) error {
	c, in, err := survey(ctx, o.Host, &o.settings)
	if err != nil {
		return err
	}
	q, err := pick(in.queues, name)
	if err != nil {
		return err
	}
	t, err := planTeam(name, clusterQueue(q), &o.settings, in)
	if err != nil {
		return err
	}
	if o.Warn(t.warnings...); len(t.removed) > 0 {
		if err := o.confirm(ctx, "Delete LocalQueue "+view.Some(t.removed)+"?"); err != nil {
			return err
		}
	}
	return o.commitOrPrint(ctx, c, t.writes, o.output)
}

func (o *setCommand) fromFiles(ctx context.Context, namespace string) error {
	docs, readErr := manifest.Read(o.files, manifest.Options{Stdin: o.In(), Recursive: o.recursive})
	inputs, warnings, err := pickInputs(docs)
	o.Warn(warnings...)
	if err := errors.Join(readErr, err); err != nil {
		return err
	}
	if len(inputs) == 0 {
		return errors.New("the input holds no object of " + api.GroupVersion().String())
	}
	c, _, err := connectToChange(ctx, o.Host)
	if err != nil {
		return err
	}
	var writes []write
	for _, in := range inputs {
		switch own := in.Object.GetNamespace(); {
		case in.Object.GetKind() != api.KindLocalQueue:
			in.Object.SetNamespace("")
		case own == "":
			in.Object.SetNamespace(c.Namespace)
		case namespace != "" && own != namespace:
			return fmt.Errorf("%s: metadata.namespace is %s, and --namespace is %s; drop the flag, or change the file", in.Source, own, namespace)
		}
		writes = append(writes, application(in))
	}
	if _, err := job.Distinct(inputs); err != nil {
		return err
	}
	return o.commitOrPrint(ctx, c, writes, o.output)
}
