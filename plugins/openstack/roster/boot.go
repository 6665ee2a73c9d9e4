package roster

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/cloudinit"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

// Login reads the Secrets that a set names.
func Login(ctx context.Context, p *director.Pass, boot *api.Boot) (login cloudinit.Login, err error) {
	login.AuthorizedKeys, err = p.SecretValue(ctx, boot.DeploymentSSHSecret, "authorized_keys")
	if err == nil && boot.PasswordSecret != "" {
		login.RootPassword, err = p.SecretValue(ctx, boot.PasswordSecret, "NodeRootPassword")
	}
	return login, err
}

// Uplink is how the machines of a set reach the control-plane network.
type Uplink struct {
	cloudinit.Link
	Subnet string
}

// Uplink takes the name servers from the NetConfig, where the set has none.
func (n Networks) Uplink(iface string, boot *api.Boot) (Uplink, error) {
	net, err := n.ControlPlane()
	if err != nil {
		return Uplink{}, err
	}
	link := cloudinit.Link{Interface: iface, Addressing: net.Addressing, DNSServers: boot.BootstrapDNS, DNSSearch: boot.DNSSearchDomains}
	if len(link.DNSServers) == 0 {
		link.DNSServers = n.Config.Spec.DNSServers
	}
	if len(link.DNSSearch) == 0 {
		link.DNSSearch = n.Config.Spec.DNSSearchDomains
	}
	return Uplink{link, net.NameLower}, nil
}

// For returns one host's link.
func (u Uplink) For(host api.Host) cloudinit.Link {
	u.Address = host.IPAddresses[u.Subnet]
	return u.Link
}

// PodDNS keeps the first three servers, since the API server refuses a pod with more.
func PodDNS(servers, search []string) *corev1.PodDNSConfig {
	return &corev1.PodDNSConfig{Nameservers: servers[:min(len(servers), 3)], Searches: search}
}

// Secrets is the Secrets that an owner has made in one namespace, read with one request.
type Secrets struct {
	namespace string
	byName    map[string]*corev1.Secret
}

// ListSecrets reads them.
func ListSecrets(ctx context.Context, p *director.Pass, namespace string) (Secrets, error) {
	var list corev1.SecretList
	if err := p.Live.List(ctx, &list, client.InNamespace(namespace), p.Mine()); err != nil {
		return Secrets{}, fmt.Errorf("list Secrets: %w", err)
	}
	secrets := Secrets{namespace, map[string]*corev1.Secret{}}
	for _, secret := range kube.Pointers(list.Items) {
		secrets.byName[secret.Name] = secret
	}
	return secrets, nil
}

// Put writes a Secret of one key. One that may be gathered holds nothing confidential.
func (s Secrets) Put(ctx context.Context, p *director.Pass, name, key string, value []byte, gather bool) error {
	have := s.byName[name]
	if have == nil {
		have = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name}}
		if err := p.Read(ctx, have); err != nil {
			return err
		}
	}
	_, err := director.Put(ctx, p, have, func(secret *corev1.Secret) {
		if secret.Data = map[string][]byte{key: value}; gather {
			secret.Labels[api.LabelMustGather] = "yes"
		}
	})
	return err
}

// Sweep deletes those for which unused is true.
func (s Secrets) Sweep(ctx context.Context, p *director.Pass, unused func(name string) bool) error {
	return kube.Each(slices.Sorted(maps.Keys(s.byName)), func(name string) error {
		if !unused(name) {
			return nil
		}
		return p.Delete(ctx, s.byName[name])
	})
}
