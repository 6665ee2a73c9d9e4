//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

const gangSize = 8

// oneGang times a gang and a Deployment of the same pods in turns. Each is deleted before the next comes.
func (b *bench) oneGang(ctx context.Context, c *cluster, row, work string, limit time.Duration) error {
	const namespace, runs = "gang", 11
	census, err := c.newCensus(ctx, namespace)
	if err = errors.Join(err, c.calm(ctx)); err != nil {
		return err
	}
	var times [2][]time.Duration
	_, err = b.step(ctx, c, fmt.Sprint(runs, " gangs and Deployments"), func() (time.Duration, error) {
		began := time.Now()
		for run := range runs {
			name := fmt.Sprint("run", run)
			for i, workload := range []client.Object{newSet(namespace, name, 1, gangSize, 1), newDeployment(namespace, name, gangSize, 1)} {
				took, err := census.time(ctx, func() error { return c.Create(ctx, workload) }, bound(gangSize))
				if err = errors.Join(err, pause(ctx, time.Second/2)); err != nil {
					return 0, err
				}
				times[i] = append(times[i], took)
				_, err = census.time(ctx, func() error { return c.Delete(ctx, workload) }, exist(0))
				if err = errors.Join(err, pause(ctx, time.Second)); err != nil {
					return 0, err
				}
			}
		}
		return time.Since(began), nil
	})
	if err == nil {
		b.note("  the gangs took %v", times[0])
		b.addTimes(row, work, times[0], times[1], "a Deployment", limit)
	}
	return err
}

func (b *bench) idleCluster(ctx context.Context, c *cluster) error {
	if b.wants("gang") {
		if err := b.oneGang(ctx, c, "gang", "One 8-pod gang in an idle cluster, apply to bound", 300*time.Millisecond); err != nil {
			return err
		}
	}
	if b.wants("wait") {
		return b.initContainer(ctx, c)
	}
	return nil
}

// crowdedCluster leaves one GPU free on each node, and has gangs wait whose pods need two.
func (b *bench) crowdedCluster(ctx context.Context, c *cluster) error {
	if err := b.addStrangers(ctx, c); err != nil {
		return err
	}
	const namespace = "waiting"
	gangs := 1000 / b.shrink
	census, err := c.newCensus(ctx, namespace)
	if err != nil {
		return err
	}
	if _, err := b.step(ctx, c, fmt.Sprint(gangs, " gangs to wait"), func() (time.Duration, error) {
		return census.time(ctx, func() error { return c.Create(ctx, newSet(namespace, "queue", gangs, gangSize, 2)) }, exist(gangs*gangSize))
	}); err != nil {
		return err
	}
	if err := eventually(ctx, "all gangs to lack room", func(ctx context.Context) (bool, error) {
		var list gangapi.PodGangList
		err := c.List(ctx, &list, client.InNamespace(namespace))
		waiting := 0
		for i := range list.Items {
			if wait := list.Items[i].Status.Waiting(); wait != nil && wait.Reason == string(gangapi.ReasonWaitingForCapacity) {
				waiting++
			}
		}
		return waiting == gangs, errors.Join(err, c.calm(ctx))
	}); err != nil {
		return err
	}
	return b.oneGang(ctx, c, "crowd", "The same, with 1,000 gangs waiting and 10,000 other pods", time.Second)
}

// addStrangers binds ten pods to each node, of which seven have a GPU.
func (b *bench) addStrangers(ctx context.Context, c *cluster) error {
	const namespace, podsEach, gpusTaken = "others", 10, 7
	var nodes corev1.NodeList
	census, err := c.newCensus(ctx, namespace)
	if err = errors.Join(err, c.List(ctx, &nodes)); err != nil {
		return err
	}
	var pods []*corev1.Pod
	for _, node := range nodes.Items {
		for i := range podsEach {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(node.Name, "-", i)}, Spec: podSpec(0)}
			if i < gpusTaken {
				pod.Spec = podSpec(1)
			}
			pod.Spec.NodeName, pods = node.Name, append(pods, pod)
		}
	}
	_, err = b.step(ctx, c, fmt.Sprint(len(pods), " pods of other owners"), func() (time.Duration, error) {
		return census.time(ctx, func() error {
			return kube.Each(pods, func(pod *corev1.Pod) error { return c.Create(ctx, pod) })
		}, ready(len(pods)))
	})
	return err
}
