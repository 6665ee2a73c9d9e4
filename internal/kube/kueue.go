package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// KueueGroup is the API group of Kueue.
const KueueGroup = "kueue.x-k8s.io"

// KueueCRD is the one by which Kueue is recognised. Grove serves its queues, but not its Workloads.
const KueueCRD = "workloads." + KueueGroup

// KueueInstalled reports whether the cluster serves Kueue's Workload kind. It takes no right but that to discovery.
func KueueInstalled(ctx context.Context, reader client.Reader) (bool, error) {
	for _, version := range []string{"v1beta2", "v1beta1"} {
		workloads := &metav1.PartialObjectMetadataList{}
		workloads.SetGroupVersionKind(schema.GroupVersionKind{Group: KueueGroup, Version: version, Kind: "WorkloadList"})
		// A reader that watches what it lists finds nothing to keep in this namespace.
		switch err := reader.List(ctx, workloads, client.InNamespace(metav1.NamespacePublic), client.Limit(1)); {
		case err == nil, apierrors.IsForbidden(err):
			return true, nil
		case !Absent(err):
			return false, fmt.Errorf("look for Kueue: %w", err)
		}
	}
	return false, nil
}
