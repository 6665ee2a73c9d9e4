//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
)

const (
	rackSize, gpusPerNode = 8, 8
	jobsNamespace         = "jobs"
	labelRack             = "topology.grove.io/rack"
)

// queues are for Kueue and for Grove alike. Their quota is the cluster's GPUs.
const queues = `{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: bench},
 spec: {levels: [{nodeLabel: ` + labelRack + `}, {nodeLabel: kubernetes.io/hostname}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: bench}, spec: {nodeLabels: {kubernetes.io/os: linux}, topologyName: bench}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: bench}, spec: {namespaceSelector: {}, resourceGroups: [{
 coveredResources: [memory, nvidia.com/gpu],
 flavors: [{name: bench, resources: [{name: memory, nominalQuota: 1Ti}, {name: nvidia.com/gpu, nominalQuota: %d}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: bench, namespace: ` + jobsNamespace + `}, spec: {clusterQueue: bench}}
`

// submit creates all Jobs at once, and times them until their pods are as wanted.
func (b *bench) submit(ctx context.Context, c *cluster, who *contender, census *census, jobs []*batchv1.Job, pods int, wanted func(tally) bool) error {
	if who.optIn != nil {
		// Before Kubernetes 1.36 no policy gates a Job's pods.
		_, err := c.RESTMapper().RESTMapping(admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicy").GroupKind(), "v1")
		for _, job := range jobs {
			who.optIn(job)
			job.Spec.Suspend = new(meta.IsNoMatchError(err))
		}
	}
	if err := c.calm(ctx); err != nil {
		return err
	}
	took, err := b.step(c, fmt.Sprintf("%s, %d pods", who.name, pods), func() (time.Duration, error) {
		return census.time(ctx, func() error { return kube.Each(jobs, func(job *batchv1.Job) error { return c.Create(ctx, job) }) }, wanted)
	})
	if who.times = append(who.times, took); err != nil || who.optIn == nil {
		return err
	}
	return errors.Join(c.idleFor(ctx, lastWrites), b.account(c, who, jobsNamespace, pods), c.checkRacks(ctx))
}

func enqueue(job *batchv1.Job) {
	job.Labels = map[string]string{workload.LabelQueue: "bench"}
	job.Spec.Template.Annotations["kueue.x-k8s.io/podset-required-topology"] = labelRack
}

func plainJobs() *contender { return &contender{name: "plain Jobs"} }

func groveWithQueue() *contender {
	grove := groveAgent()
	grove.optIn, grove.setUp = enqueue, func(ctx context.Context, c *cluster) error {
		if err := c.install(ctx, unthrottled); err != nil {
			return err
		}
		return c.createQueues(ctx)
	}
	return grove
}

func (b *bench) kueueContender() *contender {
	who := b.kueue.contender(startKueue)
	if who != nil {
		who.userAgent, who.optIn = "kueue/", enqueue
	}
	return who
}

// createQueues returns once they admit Jobs.
func (c *cluster) createQueues(ctx context.Context) error {
	if err := c.addNamespace(ctx, jobsNamespace); err != nil {
		return err
	}
	create := c.KubectlCommand(ctx, "create", "-f", "-")
	create.Stdin = strings.NewReader(fmt.Sprintf(queues, c.nodes*gpusPerNode))
	if _, err := output(create); err != nil {
		return err
	}
	_, err := c.kubectl(ctx, "wait", "--for=condition=Active", "--timeout=5m", "-n", jobsNamespace, "localqueue/bench")
	return err
}

// checkRacks fails if the Jobs were fast because nothing admitted them.
func (c *cluster) checkRacks(ctx context.Context) error {
	var nodes corev1.NodeList
	var pods corev1.PodList
	if err := errors.Join(c.List(ctx, &nodes), c.List(ctx, &pods, client.InNamespace(jobsNamespace))); err != nil {
		return err
	}
	rackOfNode, rackOfJob := map[string]string{}, map[string]string{}
	for _, node := range kube.Pointers(nodes.Items) {
		rackOfNode[node.Name] = node.Labels[labelRack]
	}
	for _, pod := range kube.Pointers(pods.Items) {
		job, rack := pod.Labels[batchv1.JobNameLabel], rackOfNode[pod.Spec.NodeName]
		if rackOfJob[job] = cmp.Or(rackOfJob[job], rack); rackOfJob[job] != rack {
			return fmt.Errorf("%s has pods in racks %s and %s", job, rackOfJob[job], rack)
		}
	}
	return nil
}
