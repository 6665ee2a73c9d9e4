// Package report publishes a node's NodeResourceTopology and NodeMetric, from what the informer tells it.
package report

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

const (
	writeWithin = 30 * time.Second
	// longestPause keeps the agents of a large cluster from pressing an API server that is in trouble.
	longestPause = time.Minute
)

// ownedBy lets an object go with its Node. It does not block the Node's deletion, which would take a right to Nodes.
func ownedBy(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
}

func encode[T any](obj *T) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	return &unstructured.Unstructured{Object: fields}, err
}

// whenDue writes at each signal until ctx ends. After a failure it tries again, with pauses that double.
func whenDue(ctx context.Context, c clock.Clock, due watcher.Signal, firstPause time.Duration, write func(context.Context) error) {
	pause := firstPause
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		limited, cancel := context.WithTimeout(ctx, writeWithin)
		err := write(limited)
		cancel()
		if err == nil {
			pause = firstPause
			continue
		}
		select {
		case <-ctx.Done():
		case <-c.After(pause):
			pause = min(2*pause, longestPause)
			due.Send()
		}
	}
}
