package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// collectorDiscoversEvery is fixed in kube-controller-manager. Until then it collects nothing that a new kind owns.
const collectorDiscoversEvery = 30 * time.Second

type deleteOptions struct {
	selection
	yes, wait bool
	outcome   *Outcome
	dryRun    dryRun
	timeout   timeout
}

func (a *app) jobDelete() *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -l SELECTOR | --all)",
		Short: "Delete jobs and their pods",
		Long: `Delete jobs, and wait until their pods are gone.
If the Grove agent is not running, the command then starts the waiting jobs that now fit.`,
		Example: "  kubectl grove job delete llm\n  kubectl grove job delete -l team=vision --yes\n  kubectl grove job delete --status finished",
		RunE:    func(cmd *cobra.Command, refs []string) error { return a.runJobDelete(cmd.Context(), refs, o) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.yes, "yes", "y", false, "do not ask for confirmation")
	flags.BoolVar(&o.wait, "wait", true, "wait until the pods are gone")
	flags.BoolVar(&o.ignoreNotFound, "ignore-not-found", false, "do not fail if a named job does not exist")
	o.addTo(cmd)
	o.outcome = Host{a}.NewOutcome(cmd)
	o.dryRun.addTo(cmd)
	o.timeout.addTo(cmd, 0)
	return cmd
}

func (a *app) runJobDelete(ctx context.Context, refs []string, o deleteOptions) error {
	if err := o.check(refs); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	jobs, err := a.pick(ctx, c, refs, o.selection)
	if err != nil || len(jobs) == 0 {
		return err
	}
	if err := a.confirm(ctx, o.yes || o.dryRun != dryRunNone, o.question(c, jobs)); err != nil {
		return err
	}
	for _, j := range jobs {
		label := o.label(j.Object)
		if o.dryRun != dryRunClient {
			if err := kube.Each(j.Stored(), func(obj client.Object) error { return kube.Delete(ctx, c.writer(o.dryRun), obj) }); err != nil {
				return err
			}
		}
		o.outcome.Say(label, "deleted", o.dryRun.suffix())
		if owner := metav1.GetControllerOfNoCopy(j.Object); owner != nil && j.Adopted {
			a.note("This job was created by %s %s, which may create another one unless you delete it too.", owner.Kind, owner.Name)
		}
	}
	if !o.wait || o.dryRun != dryRunNone {
		return nil
	}
	return a.awaitDeleted(ctx, c, jobs, o.timeout)
}

// awaitDeleted returns when the pods of deleted jobs are gone.
func (a *app) awaitDeleted(ctx context.Context, c *cluster, jobs []*view.Job, limit timeout) error {
	deadline := limit.deadline(a.Clock.Now())
	// The capacity goes to whoever is next in the queue, in any namespace.
	d, err := a.newDriver(c, engine.Options{})
	if err != nil {
		return err
	}
	defer d.close()
	// The deletion has worked whatever becomes of the other jobs.
	d.optional = true
	settle := func() {
		if err := d.settle(ctx, deadline); err != nil {
			a.warn("could not reconcile the other jobs: " + kube.Explain(err).Error())
		}
	}
	if slices.ContainsFunc(jobs, func(j *view.Job) bool { return j.Finalized }) {
		settle()
	}
	if err := a.awaitPodsGone(ctx, c, jobs, limit); err != nil {
		return err
	}
	// The watches of an earlier pass may not show the freed capacity yet.
	d.Close()
	settle()
	return nil
}

func (a *app) awaitPodsGone(ctx context.Context, c *cluster, jobs []*view.Job, limit timeout) error {
	limited, cancel := limit.context(ctx)
	defer cancel()
	began, explained := a.Clock.Now(), false
	for _, j := range jobs {
		err := wait.PollUntilContextCancel(limited, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			pod, err := firstPod(ctx, c, j)
			if pod != nil && !explained && a.Clock.Since(began) >= explainAfter {
				explained = true
				a.note("%s", whyPodRemains(j, pod, began))
			}
			return pod == nil, err
		})
		if limited.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("job %s is deleted, but some of its pods still exist after %s; see kubectl get pods -n %s -l %s", j.Name, &limit, j.Namespace, labels.Set(j.Selector()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func whyPodRemains(j *view.Job, pod *corev1.Pod, deleted time.Time) string {
	const collector = "Waiting for Kubernetes' garbage collector to delete the pods."
	switch {
	case kube.Deleting(pod):
		return "Waiting for the pods to terminate."
	case !j.Adopted && deleted.Sub(j.Object.GetCreationTimestamp().Time) < collectorDiscoversEvery:
		// An older job's kind has been served for long enough.
		return collector + " Just after Grove is installed, it takes up to 30 seconds to learn of the new kinds."
	}
	return collector
}

// firstPod reads no further than the first pod of the job that it finds. It is nil if none is left.
func firstPod(ctx context.Context, reader client.Reader, j *view.Job) (*corev1.Pod, error) {
	for limit, next := client.Limit(1), ""; ; limit = 500 {
		var pods corev1.PodList
		if err := reader.List(ctx, &pods, client.InNamespace(j.Namespace), client.MatchingLabels(j.Selector()), limit, client.Continue(next)); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(kube.Pointers(pods.Items), j.Has); i >= 0 {
			return &pods.Items[i], nil
		}
		if next = pods.Continue; next == "" {
			return nil, nil //nolint:nilnil // that none is left is no error
		}
	}
}
