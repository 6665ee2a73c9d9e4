package plan

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
)

const (
	// maxTagBytes bounds spec.tags. The status repeats the list, and etcd stores 1.5 MiB.
	maxTagBytes = 512 << 10
	// tagOverhead is the JSON around a pod's namespace and name.
	tagOverhead = len(`{"apiVersion":"v1","kind":"Pod","namespace":"","name":""},`)
)

// Handle is all that the cluster holds about one volume of the array.
type Handle struct {
	// Volumes are the CSI volumes with the handle. There may be several, as when namespaces share a file system.
	Volumes    []Volume
	Topologies []*api.ResourceTopology
	// Driver is the one whose volumes get a ResourceTopology, and Provisioner is written in it.
	Driver, Provisioner string
	// TakesLabels is false while the volume's backend is not ready, or is of a type without labels.
	TakesLabels bool
}

// Volume is a PersistentVolume, with the pods that use it.
type Volume struct {
	*corev1.PersistentVolume
	Pods []api.Tag
}

// Changes are the writes that are due.
type Changes struct {
	Delete []*api.ResourceTopology
	// Wanted is what the handle's one ResourceTopology should be, or nil. Live is what it is, or nil if it is to be created.
	Live, Wanted *api.ResourceTopology
}

// Topology keeps one ResourceTopology for a handle, for as long as the PersistentVolume that it is named after exists.
func Topology(h Handle) Changes {
	if slices.ContainsFunc(h.Topologies, func(rt *api.ResourceTopology) bool { return kube.Paused(rt) }) ||
		slices.ContainsFunc(h.Volumes, func(v Volume) bool { return kube.Paused(v) }) {
		return Changes{}
	}
	h.Volumes = slices.SortedFunc(slices.Values(h.Volumes), func(a, b Volume) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	if len(h.Topologies) == 0 {
		return h.create()
	}
	var changes Changes
	if live, owner := h.keeper(); live != nil {
		changes.Live, changes.Wanted = live, h.fill(live.DeepCopy(), owner)
	}
	for _, rt := range h.Topologies {
		if rt != changes.Live && !kube.Deleting(rt) {
			changes.Delete = append(changes.Delete, rt)
		}
	}
	return changes
}

func (h Handle) create() Changes {
	i := slices.IndexFunc(h.Volumes, func(v Volume) bool {
		leaving := kube.Deleting(v) && v.Status.Phase != corev1.VolumeBound
		return v.Spec.CSI.Driver == h.Driver && v.Status.Phase != corev1.VolumeFailed && !leaving
	})
	if i < 0 || !h.TakesLabels {
		return Changes{}
	}
	owner := h.Volumes[i]
	return Changes{Wanted: h.fill(&api.ResourceTopology{
		ObjectMeta: metav1.ObjectMeta{Name: api.NameFor(owner.Name)},
		Spec:       api.ResourceTopologySpec{Provisioner: h.Provisioner, VolumeHandle: owner.Spec.CSI.VolumeHandle},
	}, owner)}
}

// keeper finds the ResourceTopology that stays. The driver plays no part, lest a mistyped setting strip the array.
func (h Handle) keeper() (*api.ResourceTopology, Volume) {
	for _, volume := range h.Volumes {
		for _, rt := range h.Topologies {
			// Only an object with the finalizer has labels. Taking a rival's off would take ours too, so then both start afresh.
			rival := func(other *api.ResourceTopology) bool {
				return other != rt && controllerutil.ContainsFinalizer(other, api.Finalizer)
			}
			if rt.Name == api.NameFor(volume.Name) && !kube.Deleting(rt) && !slices.ContainsFunc(h.Topologies, rival) {
				return rt, volume
			}
		}
	}
	return nil, Volume{}
}

func (h Handle) fill(rt *api.ResourceTopology, owner Volume) *api.ResourceTopology {
	metav1.SetMetaDataLabel(&rt.ObjectMeta, api.LabelHandle, api.HandleKey(rt.Spec.VolumeHandle))
	controllerutil.AddFinalizer(rt, api.Finalizer)
	if len(rt.Status.Tags)+len(rt.Status.UnconfirmedTags) == 0 {
		// No provider holds anything yet, so a corrected setting can take effect.
		rt.Spec.Provisioner = h.Provisioner
	}
	var pods []api.Tag
	for _, volume := range h.Volumes {
		if volume.Spec.CSI.Driver == owner.Spec.CSI.Driver {
			pods = append(pods, volume.Pods...)
		}
	}
	slices.SortFunc(pods, func(a, b api.Tag) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	tags, leftOut := merge(rt.Spec.Tags, api.VolumeTag(owner.Name), pods)
	rt.Spec.Tags = tags
	delete(rt.Annotations, api.AnnotationLeftOut)
	if leftOut > 0 {
		metav1.SetMetaDataAnnotation(&rt.ObjectMeta, api.AnnotationLeftOut, strconv.Itoa(leftOut))
	}
	return rt
}

// merge keeps the present tags that still hold, in their order, and appends the pods that fit.
func merge(present []api.Tag, volume api.Tag, pods []api.Tag) (tags []api.Tag, leftOut int) {
	missing, room := references(pods), maxTagBytes
	add := func(tag api.Tag) {
		tags, room = append(tags, tag), room-size(tag)
		missing.Delete(tag.Reference)
	}
	if i := slices.IndexFunc(present, func(tag api.Tag) bool { return tag.Reference == volume.Reference }); i >= 0 {
		volume = present[i]
	}
	add(volume)
	for _, tag := range present {
		if !tag.IsLabel() || missing.Has(tag.Reference) {
			add(tag)
		}
	}
	for _, tag := range pods {
		if missing.Has(tag.Reference) && size(tag) <= room {
			add(tag)
		}
	}
	return tags, missing.Len()
}

func size(tag api.Tag) int { return tagOverhead + len(tag.Namespace) + len(tag.Name) }

func references(tags []api.Tag) sets.Set[api.Reference] {
	set := make(sets.Set[api.Reference], len(tags))
	for _, tag := range tags {
		set.Insert(tag.Reference)
	}
	return set
}
