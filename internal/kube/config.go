package kube

import (
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-grove/grove/internal/kube/kubeconfig"
)

// ErrNoCluster means that neither a kubeconfig nor a pod's identity names a cluster.
var ErrNoCluster = kubeconfig.ErrNoCluster

// Config is kubeconfig.Load.
func Config(loader clientcmd.ClientConfig) (config *rest.Config, namespace string, err error) {
	return kubeconfig.Load(loader)
}
