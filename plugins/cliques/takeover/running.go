// Package takeover clears the way for adopting the workloads of NVIDIA's Grove operator.
package takeover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// leaseName is the same under any release name.
	leaseName = "grove-operator-leader-election"
	// operatorVariable is written into the operator's container by the chart, whose values can change the labels but not this.
	operatorVariable = "GROVE_OPERATOR_SERVICE_ACCOUNT_NAME"
)

// operatorLabels are the chart's defaults. A workload's pods have their clique and their set under these keys.
func operatorLabels() labels.Set {
	return labels.Set{kube.LabelName: "grove-operator", kube.LabelPartOf: "grove"}
}

// Upstream is NVIDIA's Grove operator, as its Helm chart installs it.
type Upstream struct{}

// Running returns "" if the operator is stopped, in every namespace. Otherwise
// it says what shows that it runs, and after a semicolon how to stop it.
func (Upstream) Running(ctx context.Context, reader client.Reader, now time.Time) (what string, err error) {
	deployments, err := operatorDeployments(ctx, reader)
	if err != nil {
		return "", err
	}
	for _, d := range deployments {
		if replicas := ptr.Deref(d.Spec.Replicas, 1); replicas > 0 && !kube.Deleting(d) {
			return fmt.Sprintf("its Deployment %s/%s is scaled to %d; stop it with kubectl scale deployment -n %[1]s %[2]s --replicas=0", d.Namespace, d.Name, replicas), nil
		}
	}
	if what, err := livePod(ctx, reader, deployments); what != "" || err != nil {
		return what, err
	}
	return freshLease(ctx, reader, now)
}

func operatorDeployments(ctx context.Context, reader client.Reader) ([]*appsv1.Deployment, error) {
	var found []*appsv1.Deployment
	err := kube.EachPage(ctx, reader, &appsv1.DeploymentList{}, func(page *appsv1.DeploymentList) {
		for _, d := range kube.Pointers(page.Items) {
			if isOperator(d.Spec.Template.Labels, &d.Spec.Template.Spec) {
				found = append(found, d)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("look for the Deployment of NVIDIA's operator: %w", err)
	}
	return found, nil
}

func isOperator(podLabels labels.Set, pod *corev1.PodSpec) bool {
	return operatorLabels().AsSelector().Matches(podLabels) || slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == operatorVariable })
	})
}

// livePod looks by labels, since a cluster may have too many pods to read them all.
func livePod(ctx context.Context, reader client.Reader, deployments []*appsv1.Deployment) (what string, err error) {
	searches := []*client.ListOptions{{LabelSelector: operatorLabels().AsSelector()}}
	for _, d := range deployments {
		selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
		if err != nil {
			return "", fmt.Errorf("read the selector of Deployment %s/%s: %w", d.Namespace, d.Name, err)
		}
		searches = append(searches, &client.ListOptions{Namespace: d.Namespace, LabelSelector: selector})
	}
	for _, search := range searches {
		var pods corev1.PodList
		if err := reader.List(ctx, &pods, search); err != nil {
			return "", fmt.Errorf("look for the pods of NVIDIA's operator: %w", err)
		}
		for _, pod := range kube.Pointers(pods.Items) {
			if !kube.PodFinished(pod) && isOperator(pod.Labels, &pod.Spec) {
				return describePod(pod), nil
			}
		}
	}
	return "", nil
}

func describePod(pod *corev1.Pod) string {
	if kube.Deleting(pod) {
		return fmt.Sprintf("its pod %s/%s is still terminating; wait for that with kubectl wait --for=delete pod -n %[1]s %[2]s", pod.Namespace, pod.Name)
	}
	return fmt.Sprintf("its pod %s/%s has not ended; stop it with kubectl delete pod -n %[1]s %[2]s, once nothing would replace it", pod.Namespace, pod.Name)
}

// freshLease finds an operator that runs outside the cluster, or in a disguise.
func freshLease(ctx context.Context, reader client.Reader, now time.Time) (what string, err error) {
	var leases coordinationv1.LeaseList
	if err := reader.List(ctx, &leases, client.MatchingFields{"metadata.name": leaseName}); err != nil {
		return "", fmt.Errorf("look for the Lease of NVIDIA's operator: %w", err)
	}
	for _, lease := range leases.Items {
		holder, renewed := ptr.Deref(lease.Spec.HolderIdentity, ""), cmp.Or(lease.Spec.RenewTime, lease.Spec.AcquireTime)
		if holder == "" || renewed == nil {
			continue
		}
		expiry := renewed.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
		if expiry.After(now) {
			return fmt.Sprintf("its Lease %s/%s is held by %s; stop that process if it still runs, and try again in %s",
				lease.Namespace, lease.Name, holder, (expiry.Sub(now) + time.Second - 1).Truncate(time.Second)), nil
		}
	}
	return "", nil
}
