package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

type getOptions struct {
	output    output
	watch     *Watch
	noHeaders bool
}

func (a *app) jobGet() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Show a job's roles, pods and nodes as a tree",
		Long: `Show a job's roles, pods and nodes as a tree.
With -w, each line is printed again when it changes, until the job is deleted.`,
		Example: "  kubectl grove job get llm\n  kubectl grove job get llm --watch\n  kubectl grove job get pcs/llm -o yaml\n  kubectl grove job get jobset/train",
		Args:    names(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.runJobGet(cmd.Context(), args[0], o) },
	}
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the header line")
	o.output, o.watch = newOutput(cmd, true), NewWatch(cmd)
	return cmd
}

func (a *app) runJobGet(ctx context.Context, ref string, o getOptions) error {
	printer, err := o.output.printer()
	if err != nil {
		return err
	}
	c, err := Host{a}.Connect(ctx)
	if err != nil {
		return err
	}
	subject := &watchedJob{app: a, ref: ref}
	changes := &changePrinter{out: a.Out, printer: printer, watching: o.watch.On(), noHeaders: o.noHeaders, gone: "Deleted"}
	return o.watch.Run(ctx, c, func(ctx context.Context, reader client.Reader) error {
		j, err := subject.same(a.Jobs.Brief().Get(ctx, reader, c.Namespace, subject.ref))
		switch {
		case err != nil:
			return err
		case printer != nil:
			// The typed job has lost any spec that does not decode, which is just when it is wanted.
			var lines []line
			for _, obj := range j.Stored() {
				stored := &unstructured.Unstructured{}
				stored.SetGroupVersionKind(obj.GetObjectKind().GroupVersionKind())
				if err = reader.Get(ctx, client.ObjectKeyFromObject(obj), stored); apierrors.IsNotFound(err) && o.watch.On() {
					// The job's own watch is about to tell of the deletion.
					return nil
				}
				if err != nil {
					return err
				}
				lines = append(lines, line{id: stored.GetName(), ListRow: ListRow{Object: stored}})
			}
			return changes.print(nil, lines)
		case o.watch.On():
			return changes.printTree(j.Tree, a.Clock.Now())
		}
		if err := view.WriteTree(a.Out, j.Tree, !o.noHeaders, a.Clock.Now()); err != nil {
			return err
		}
		if lines := j.Standing.Lines(a.Clock.Now()); len(lines) > 0 && !o.noHeaders {
			for _, line := range append([]string{""}, lines...) {
				a.say("%s", line)
			}
		}
		if o.output.wide() {
			if err := a.writeUsage(ctx, c.cluster, j, !o.noHeaders); err != nil {
				return err
			}
		}
		waits := j.Stalled != ""
		for _, f := range j.Findings {
			keepsNoPodFromRunning := slices.Contains([]view.Cause{view.Outdated, view.Lingering, view.NoGuarantee, view.NotAdopted}, f.Cause)
			if keepsNoPodFromRunning || f.Cause == view.RolloutStuck {
				a.note("%s: %s; %s", f.Subject, f.Detail, f.Remedy)
			}
			waits = waits || !keepsNoPodFromRunning
		}
		if waits {
			a.note("To see why pods are not running, run kubectl grove job why %s -n %s", j.Name, j.Namespace)
		}
		return nil
	})
}

// watchedJob keeps a watch on the job that it began with.
type watchedJob struct {
	app *app
	ref string
	uid types.UID
}

// same passes on the result of a look at ref, and ends the watch once the job is gone or replaced.
func (s *watchedJob) same(j *view.Job, err error) (*view.Job, error) {
	switch {
	case s.uid != "" && (errors.Is(err, job.ErrNotFound) || (err == nil && j.Object.GetUID() != s.uid)):
		s.app.note("%s was deleted.", s.ref)
		return nil, errWatchOver
	case err != nil:
		return nil, err
	}
	// With its kind, the name stays clear if another kind takes it too.
	s.ref, s.uid = kube.Ref(j.Object), j.Object.GetUID()
	return j, nil
}
