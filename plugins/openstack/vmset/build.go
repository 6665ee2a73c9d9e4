package vmset

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/cloudinit"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// maxFailures ends a pass, since the other machines would most likely fail in the same way.
const maxFailures = 3

// build makes or updates the machines of some hosts, and adds the new ones to vms.
func build(ctx context.Context, p *director.Pass, b *blueprint, networks roster.Networks, hosts []string, vms machines) error {
	set := b.set
	secrets, err := roster.ListSecrets(ctx, p, set.Namespace)
	if err != nil {
		return err
	}
	if err := secrets.Sweep(ctx, p, func(name string) bool {
		host, perHost := strings.CutSuffix(strings.TrimPrefix(name, set.Name+"-"), "-networkdata")
		_, stays := set.Status.VMHosts[host]
		return perHost && !stays
	}); err != nil {
		return err
	}
	login, err := roster.Login(ctx, p, &set.Spec.Boot)
	if err != nil {
		return err
	}
	if err := secrets.Put(ctx, p, userDataName(set), "userdata", cloudinit.VMUserData(networks.Config.Spec.DomainName, login, set.Spec.IsTripleoRole), false); err != nil {
		return err
	}
	if err := syncFencing(ctx, p); err != nil {
		return err
	}
	// Only a new machine needs the image, which may be deleted once all have their clones.
	absent := slices.ContainsFunc(hosts, func(host string) bool { return vms[host] == nil })
	if absent || !set.Status.BaseImageDVReady {
		err := CheckImage(ctx, p, set)
		if set.Status.BaseImageDVReady = err == nil; absent && err != nil {
			return err
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	if b.nics, err = interfaces(ctx, p, networks); err != nil {
		return err
	}
	likeOthers(b.nics, hosts, vms)
	var errs []error
	for _, host := range hosts {
		vm, err := buildOne(ctx, p, b, secrets, host, vms[host])
		if vm != nil {
			vms[host] = vm
		}
		if err != nil {
			if errs = append(errs, err); len(errs) == maxFailures {
				break
			}
		}
	}
	return director.Gather(errs...)
}

func buildOne(ctx context.Context, p *director.Pass, b *blueprint, secrets roster.Secrets, host string, have *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := cloudinit.VMNetworkData(b.uplink.For(b.set.Status.VMHosts[host]))
	if err == nil {
		err = secrets.Put(ctx, p, networkDataName(b.set, host), "networkdata", data, true)
	}
	if err == nil && have == nil {
		have, err = foreign.VirtualMachine().Read(ctx, p.Live, b.set.Namespace, host)
	}
	if err != nil {
		return nil, err
	}
	vm, err := director.Put(ctx, p, have, func(vm *unstructured.Unstructured) {
		// The other strategies start the machine by themselves, or say that it is not to run.
		if !director.Exists(vm) && b.set.Spec.RunStrategy == "Manual" {
			director.Annotate(vm, api.AnnotationStartPending, "true")
		}
		b.shape(vm)
	})
	if err != nil {
		return nil, err
	}
	return vm, start(ctx, p, vm)
}

func start(ctx context.Context, p *director.Pass, vm *unstructured.Unstructured) error {
	// A dry run stores no machine that could be started.
	if vm.GetAnnotations()[api.AnnotationStartPending] == "" || !director.Exists(vm) || kube.Paused(vm) {
		return nil
	}
	// A pass that died may have started it already.
	if !starting(vm) {
		actions := schema.GroupVersionResource{Group: actionsGroup, Version: "v1", Resource: foreign.VirtualMachine().Resource}
		switch err := p.Invoke(engine.As(ctx, "started"), vm, actions, "start"); {
		case kube.Denied(err):
			return err
		case err != nil:
			return director.Missing("StartFailed", "cannot start %s through %s: %v", vm.GetName(), actionsGroup, err)
		}
	}
	// Unconditional, since KubeVirt has just written the machine's status.
	started := kube.Copy(vm)
	unstructured.RemoveNestedField(started.Object, "metadata", "annotations", api.AnnotationStartPending)
	return kube.Refused("update", vm, p.Client.Patch(ctx, started, client.MergeFrom(vm)))
}

func starting(vm *unstructured.Unstructured) bool {
	requests, _, _ := unstructured.NestedSlice(vm.Object, "status", "stateChangeRequests")
	return len(requests) > 0 || foreign.Flag(vm, "status", "created") || foreign.Text(vm, "spec", "runStrategy") != "Manual"
}

// interfaces lists the machines' networks in order, once all can be attached to.
func interfaces(ctx context.Context, p *director.Pass, networks roster.Networks) ([]nic, error) {
	var nics []nic
	for _, subnet := range slices.Sorted(slices.Values(networks.Subnets)) {
		net := networks.Nets[subnet]
		attachment, err := roster.Attachment(ctx, p, net)
		if err != nil {
			return nil, err
		}
		next, provider := nic{name: net.Name, network: net.Name, binding: "bridge"}, api.Object(net)
		if attachment.Spec.AttachConfiguration.Type() == api.AttachSRIOV {
			next.network, next.binding, provider = attachment.SRIOVNetwork(), "sriov", attachment
		}
		if provider.Progress().Current().Type != api.Configured {
			return nil, &director.Obstacle{Verdict: director.Quote(api.Waiting, provider)}
		}
		nics = append(nics, next)
	}
	return nics, nil
}

// likeOthers puts the interfaces in the order that the first existing machine has, where a subnet that was
// added later comes last. The guests name them by position, and TripleO 16.2 has one template for a whole role.
func likeOthers(nics []nic, hosts []string, vms machines) {
	first := slices.IndexFunc(hosts, func(host string) bool { return vms[host] != nil })
	if first < 0 {
		return
	}
	wired, _, _ := unstructured.NestedSlice(vms[hosts[first]].Object, "spec", "template", "spec", "networks")
	positions := map[string]int{}
	for i, network := range wired {
		network, _ := network.(fields)
		positions[nameOf(network)] = i - len(wired) // below the zero of those that it lacks
	}
	slices.SortStableFunc(nics, func(a, b nic) int { return cmp.Compare(positions[a.name], positions[b.name]) })
}
