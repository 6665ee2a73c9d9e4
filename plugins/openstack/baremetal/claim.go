package baremetal

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/alloc"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/cloudinit"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// Each is a field of a BareMetalHost that names a Secret, and that Secret's key.
const (
	userData    = "userData"
	networkData = "networkData"
)

// bootSecret is a Secret that a host reads at its first boot.
type bootSecret struct {
	corev1.SecretReference
	// generated is false for one that the user had put on the host.
	generated bool
}

func (b *pool) generatedName(machine, field string) string {
	return b.set.Name + "-cloudinit-" + strings.ToLower(field) + "-" + machine
}

func (b *pool) secretOf(machine, field string) bootSecret {
	host, ours := b.hosts[machine], b.generatedName(machine, field)
	name := cmp.Or(foreign.Text(host, "spec", field, "name"), ours)
	return bootSecret{corev1.SecretReference{Name: name, Namespace: cmp.Or(foreign.Text(host, "spec", field, "namespace"), host.GetNamespace())}, name == ours}
}

// claim is what a set puts on its hosts.
type claim struct {
	*pool
	uplink roster.Uplink
	domain string
	// image is empty while the server is not ready.
	image string
}

func (c claim) apply(ctx context.Context, p *director.Pass, plan alloc.MetalPlan) error {
	machines := maps.Clone(plan.Claimed)
	maps.Copy(machines, plan.Claim)
	maps.DeleteFunc(machines, func(host string, _ alloc.Metal) bool { return c.set.Status.BaremetalHosts[host].Hostname == "" })
	if len(machines) == 0 {
		return nil
	}
	login, err := roster.Login(ctx, p, &c.set.Spec.Boot)
	if err != nil {
		return err
	}
	return director.Gather(kube.Flatten(kube.Each(slices.Sorted(maps.Keys(machines)), func(host string) error {
		return c.applyOne(ctx, p, login, c.set.Status.BaremetalHosts[host], machines[host])
	}))...)
}

// applyOne writes the Secrets first, and then the host, on the condition that nobody else has claimed it meanwhile.
func (c claim) applyOne(ctx context.Context, p *director.Pass, login cloudinit.Login, host api.Host, m alloc.Metal) error {
	network, err := cloudinit.MetalNetworkData(c.uplink.For(host))
	if err != nil {
		return err
	}
	spec := foreign.Fields{}
	for field, data := range map[string][]byte{userData: cloudinit.MetalUserData(host.Hostname+"."+c.domain, login), networkData: network} {
		if secret := c.secretOf(m.Name, field); secret.generated {
			spec[field], err = secret.SecretReference, c.secrets.Put(ctx, p, secret.Name, field, data, field == networkData)
		} else {
			err = flagForGathering(ctx, p, secret, true)
		}
		if err != nil {
			return err
		}
	}
	if !m.Ours {
		ctx, spec["online"] = engine.As(ctx, "claimed"), true
	}
	// Metal3 takes a change of the image as an order to wipe the host, so only one with nothing to lose gets it.
	if c.image != "" && m.Blank() {
		spec["image"] = foreign.Fields{"url": c.image, "checksum": c.image + api.ChecksumSuffix}
	}
	spec["consumerRef"] = corev1.ObjectReference{Kind: api.KindOf(c.set).Kind, Namespace: c.set.Namespace, Name: c.set.Name}
	_, err = director.Write(ctx, p, c.hosts[m.Name], func(bmh *unstructured.Unstructured) {
		director.Label(bmh, kube.Merge(p.OwnerLabels(), map[string]string{api.LabelHostname: host.Hostname}))
		foreign.SetSpec(bmh, spec)
		if !m.Ours {
			unmark(bmh) // a mark from before the claim is not about this role
		}
	})
	return err
}

// release gives a host back to Metal3, which wipes it. Its generated Secrets are swept afterwards.
func (b *pool) release(ctx context.Context, p *director.Pass, machine string) error {
	if kube.Paused(b.hosts[machine]) {
		return director.Missing("Paused", "BareMetalHost %s is paused, and so cannot be released", machine)
	}
	spec := foreign.Fields{"online": false, "consumerRef": nil, "image": nil}
	for _, field := range []string{userData, networkData} {
		if secret := b.secretOf(machine, field); secret.generated {
			spec[field] = nil
		} else if err := flagForGathering(ctx, p, secret, false); err != nil {
			return err
		}
	}
	_, err := director.Write(engine.As(ctx, "released"), p, b.hosts[machine], func(bmh *unstructured.Unstructured) {
		for _, label := range []string{api.LabelUID, api.LabelName, api.LabelNamespace, api.LabelController, api.LabelHostname} {
			unstructured.RemoveNestedField(bmh.Object, "metadata", "labels", label)
		}
		unmark(bmh)
		foreign.SetSpec(bmh, spec)
	})
	if err == nil {
		p.Again(0)
	}
	return err
}

func unmark(bmh *unstructured.Unstructured) {
	unstructured.RemoveNestedField(bmh.Object, "metadata", "annotations", api.AnnotationDeleteHost)
}

// sweep deletes the generated Secrets of all machines but the given.
func (b *pool) sweep(ctx context.Context, p *director.Pass, keep ...map[string]alloc.Metal) error {
	used := map[string]bool{}
	for _, machines := range keep {
		for _, m := range machines {
			used[b.generatedName(m.Name, userData)], used[b.generatedName(m.Name, networkData)] = true, true
		}
	}
	return b.secrets.Sweep(ctx, p, func(name string) bool { return !used[name] })
}

// flagForGathering sets or clears the one label that we put on a Secret of the user's.
func flagForGathering(ctx context.Context, p *director.Pass, ref bootSecret, on bool) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	if err := p.Read(ctx, secret); err != nil || !director.Exists(secret) {
		return err
	}
	_, err := director.Write(ctx, p, secret, func(secret *corev1.Secret) {
		if delete(secret.Labels, api.LabelMustGather); on {
			director.Label(secret, map[string]string{api.LabelMustGather: "yes"})
		}
	})
	return err
}
