// Package kubeconfig finds the cluster. It is apart from package kube so that a program can use it without linking the API types.
package kubeconfig

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNoCluster means that neither a kubeconfig nor a pod's identity names a cluster.
var ErrNoCluster = errors.New("no cluster is configured; set KUBECONFIG, or choose a context with kubectl config use-context")

// Load reads the connection and its namespace. Unlike kubectl it does not try
// localhost:8080 when nothing is configured, which only ever confuses.
func Load(loader clientcmd.ClientConfig) (config *rest.Config, namespace string, err error) {
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", ErrNoCluster
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the kubeconfig: %w", err)
	}
	return config, namespace, nil
}
