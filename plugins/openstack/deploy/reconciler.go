// Package deploy reconciles Deploy: it starts a Job when a version is due, and turns the record of the run into a state.
//
// A version runs at most once because the Job's pod enters itself in the Deploy's status before
// it does anything else, on condition that the Deploy has not changed since it was read.
// Jobs and pods may therefore be lost, or made twice, at any moment.
package deploy

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

// Rules are the rights that only this controller needs.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule(batchv1.GroupName, "jobs", "get list watch create delete")}
}

// Controller returns the controller.
func Controller(env engine.Env) engine.Controller {
	kind := &api.OpenStackDeploy{}
	return director.Reconciler[*api.OpenStackDeploy]{
		Kind: kind, Sync: sync,
		Reads: []api.Object{
			&api.OpenStackControlPlane{}, &api.OpenStackClient{}, &api.OpenStackIPSet{}, &api.OpenStackNetAttachment{},
			&api.OpenStackConfigGenerator{}, &api.OpenStackConfigVersion{},
		},
		Follows: []director.Follow{
			director.ChildrenOf(kind, batchv1.SchemeGroupVersion.WithResource("jobs")),
			director.ChildrenOf(kind, corev1.SchemeGroupVersion.WithResource("pods")),
		},
	}.Controller(env)
}

func sync(ctx context.Context, p *director.Pass, d *api.OpenStackDeploy) (director.Verdict, error) {
	// The annotation is the only record until this status is stored, so the pass must not go on to rewrite it.
	if recall(d) {
		return verdictOf(d), nil
	}
	w, err := observe(ctx, p, d)
	if err == nil && !w.alive() {
		err = migrateExports(ctx, p, d)
	}
	if err != nil {
		return director.Verdict{}, err
	}
	next := plan(d, w, p.Clock.Now())
	switch {
	case next.launch:
		return launch(ctx, p, d, w)
	case next.discard:
		err = p.Delete(ctx, w.job)
	case !d.Due() && !d.Status.Run.Open():
		err = remember(ctx, p, d.Status.Run.ConfigVersion, d.Status.Run.Result)
	}
	return next.verdict, err
}

// observe reads from the server, after the Deploy was read. A run that is open but has no pod has therefore lost it, or else the status write conflicts.
func observe(ctx context.Context, p *director.Pass, d *api.OpenStackDeploy) (workers, error) {
	var (
		jobs batchv1.JobList
		pods corev1.PodList
		w    workers
	)
	for _, list := range []client.ObjectList{&jobs, &pods} {
		if err := p.Live.List(ctx, list, client.InNamespace(d.Namespace), client.MatchingLabels{api.LabelController: api.KindOf(d).Controller}); err != nil {
			return w, fmt.Errorf("list the Jobs and pods of Deploys: %w", err)
		}
	}
	for _, job := range kube.Pointers(jobs.Items) {
		if job.Name == d.JobName() && metav1.IsControlledBy(job, d) {
			w.job = job
		} else if ending(job) == nil {
			w.busy = "Job " + job.Name
		}
	}
	for _, pod := range kube.Pointers(pods.Items) {
		if pod.Labels[api.LabelUID] == string(d.UID) {
			w.pods = append(w.pods, pod)
		}
		if !kube.PodFinished(pod) && w.busy == "" {
			w.busy = "pod " + pod.Name
		}
	}
	return w, nil
}
