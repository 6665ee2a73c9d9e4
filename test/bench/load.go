//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// otherNamespace holds the pods of no job.
const otherNamespace = "others"

// addCrowd leaves one GPU free on each node, and has 1,000 gangs wait whose pods need two.
func (b *bench) addCrowd(ctx context.Context, c *cluster, podsEach int) error {
	if err := b.addOtherPods(ctx, c); err != nil {
		return err
	}
	const namespace = "waiting"
	gangs := 1000 / b.shrink
	census, err := c.newCensus(ctx, namespace)
	if err != nil {
		return err
	}
	if _, err := b.step(c, fmt.Sprint(gangs, " gangs to wait"), func() (time.Duration, error) {
		return census.time(ctx, func() error { return c.Create(ctx, newSet(namespace, "queue", gangs, podsEach, 2)) }, exist(gangs*podsEach))
	}); err != nil {
		return err
	}
	return eventually(ctx, "all gangs to wait for capacity", func(ctx context.Context) (bool, error) {
		var list gangapi.PodGangList
		if err := errors.Join(c.calm(ctx), c.List(ctx, &list, client.InNamespace(namespace))); err != nil {
			return false, err
		}
		waiting := 0
		for i := range list.Items {
			if wait := list.Items[i].Status.Waiting(); wait != nil && wait.Reason == string(gangapi.ReasonWaitingForCapacity) {
				waiting++
			}
		}
		return waiting == gangs, nil
	})
}

// addOtherPods binds ten pods to each node, of which seven have a GPU.
func (b *bench) addOtherPods(ctx context.Context, c *cluster) error {
	const podsEach, gpusTaken = 10, 7
	var nodes corev1.NodeList
	census, err := c.newCensus(ctx, otherNamespace)
	if err = errors.Join(err, c.List(ctx, &nodes)); err != nil {
		return err
	}
	var pods []*corev1.Pod
	for _, node := range nodes.Items {
		for i := range podsEach {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: otherNamespace, Name: fmt.Sprint(node.Name, "-", i)}, Spec: podSpec(0)}
			if i < gpusTaken {
				pod.Spec = podSpec(1)
			}
			pod.Spec.NodeName, pods = node.Name, append(pods, pod)
		}
	}
	_, err = b.step(c, fmt.Sprint(len(pods), " pods of other owners"), func() (time.Duration, error) {
		return census.time(ctx, func() error {
			return kube.Each(pods, func(pod *corev1.Pod) error { return c.Create(ctx, pod) })
		}, ready(len(pods)))
	})
	return err
}

// churn creates and deletes pods of no job in turns, on one node after another. Each lives for a second.
// Stop returns how many it has created or deleted a second, which a busy machine may keep below what was asked.
func (c *cluster) churn(ctx context.Context, perSecond int) (stop func() (float64, error), err error) {
	var nodes corev1.NodeList
	if err := c.List(ctx, &nodes); err != nil {
		return nil, err
	}
	var (
		writers        errgroup.Group
		changes        int
		began, stopped = time.Now(), make(chan struct{})
	)
	write := func(request func() error) {
		changes++
		// A slow reply must not hold up the next change.
		writers.Go(request)
	}
	writers.Go(func() error {
		ticker := time.NewTicker(time.Second / time.Duration(perSecond))
		defer ticker.Stop()
		var created []chan *corev1.Pod
		for {
			select {
			case <-stopped:
				return nil
			case <-ticker.C:
			}
			if len(created) > perSecond/2 {
				oldest := created[0]
				created = created[1:]
				write(func() error { return c.Delete(ctx, <-oldest, client.GracePeriodSeconds(0)) })
				continue
			}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: otherNamespace, Name: fmt.Sprint("churn-", changes)}, Spec: podSpec(0)}
			pod.Spec.NodeName = nodes.Items[changes/2%len(nodes.Items)].Name
			done := make(chan *corev1.Pod, 1)
			created = append(created, done)
			write(func() error {
				defer func() { done <- pod }()
				return c.Create(ctx, pod)
			})
		}
	})
	return func() (float64, error) {
		close(stopped)
		err := writers.Wait()
		return float64(changes) / time.Since(began).Seconds(), err
	}, nil
}
