package cli

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// chooseTopology completes a sketch that packs. Only a client dry run that names the topology does without the cluster.
func (a *app) chooseTopology(ctx context.Context, sketch *job.Sketch, mode dryRun) error {
	if sketch.Pack == "" || (sketch.Topology != "" && mode == dryRunClient) {
		return nil
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	sketch.Topology, err = a.Jobs.ChooseTopology(ctx, c, sketch.Topology, sketch.Pack)
	return err
}

// preview says where the pods of jobs that a server dry run accepted would land.
func (a *app) preview(ctx context.Context, c *cluster, jobs []*unstructured.Unstructured) error {
	if len(jobs) == 0 {
		return nil
	}
	settings, err := install.ReadSettings(ctx, c)
	if err != nil && !kube.Denied(err) {
		return err
	}
	previews, err := a.Jobs.Preview(ctx, c.writer(dryRunServer), jobs, settings.AgentImage())
	if kube.Denied(err) {
		// The dry run itself has worked, and is all that a namespace's user may ask for.
		a.warn("cannot say where the pods would land: " + kube.Explain(err).Error())
		return nil
	}
	for _, preview := range previews {
		if err := view.WritePreview(a.Out, preview); err != nil {
			return err
		}
	}
	return err
}
