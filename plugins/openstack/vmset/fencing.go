package vmset

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

// All sets of a namespace share these, which therefore have no owner.
const (
	fencingAccount    = "osp-director-operator-kubevirtagent"
	fencingToken      = "osp-director-operator-fencing-sa"
	fencingKubeconfig = "osp-director-operator-fencing-kubeconfig"
)

// tokenPatience is how long an on-demand run stays for Kubernetes to fill in a token.
const tokenPatience = 10 * time.Second

// fencingRules let the machines of a namespace see and power one another, and no more.
func fencingRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(foreign.VirtualMachine().Group, "virtualmachines virtualmachineinstances", "get list"),
		kube.Rule(actionsGroup, "virtualmachines/start virtualmachines/stop", "update"),
	}
}

// syncFencing writes the kubeconfig with which Pacemaker, inside a machine, turns off a peer.
func syncFencing(ctx context.Context, p *director.Pass) error {
	if err := p.Account(ctx, fencingAccount, true, fencingRules()...); err != nil {
		return err
	}
	token, config := &corev1.Secret{ObjectMeta: p.Meta(fencingToken)}, &corev1.Secret{ObjectMeta: p.Meta(fencingKubeconfig)}
	// The reconciler's own address for the API server may be of no use to a machine, which has no cluster DNS either.
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}}
	if err := director.Gather(p.Read(ctx, token), p.Read(ctx, config), p.Need(ctx, service)); err != nil {
		return err
	}
	ours := api.OwnerSelector(p.Owner)[api.LabelController]
	if !director.Exists(token) {
		var err error
		if token, err = director.Write(ctx, p, token, func(secret *corev1.Secret) {
			secret.Type, secret.Labels = corev1.SecretTypeServiceAccountToken, map[string]string{api.LabelController: ours}
			director.Annotate(secret, corev1.ServiceAccountNameKey, fencingAccount)
		}); err != nil {
			return err
		}
	}
	if len(token.Data[corev1.ServiceAccountTokenKey]) == 0 {
		if p.Clock.Since(token.CreationTimestamp.Time) < tokenPatience {
			p.Again(100 * time.Millisecond)
		}
		return director.Missing("TokenMissing", "Kubernetes has not yet put a token in Secret %s", fencingToken)
	}

	const name = "fencing"
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: p.Owner.GetNamespace()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: string(token.Data[corev1.ServiceAccountTokenKey])}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   "https://" + net.JoinHostPort(service.Spec.ClusterIP, strconv.Itoa(int(service.Spec.Ports[0].Port))),
			CertificateAuthorityData: token.Data[corev1.ServiceAccountRootCAKey],
		}},
	})
	if err != nil {
		return fmt.Errorf("encode the fencing kubeconfig: %w", err)
	}
	_, err = director.Write(ctx, p, config, func(secret *corev1.Secret) {
		director.Label(secret, map[string]string{api.LabelController: ours})
		secret.Data = map[string][]byte{"kubeconfig": data}
	})
	return err
}
