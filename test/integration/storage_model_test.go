package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	storageapi "github.com/kubectl-grove/grove/plugins/storage/api"
)

const (
	storageRounds = 5
	storageSteps  = 14
)

// storageModel draws from few names and handles, so that successors and twins are common.
type storageModel struct {
	*storageWorld
	random *rand.Rand
}

// storageRandomLife heals the provider and the agent after each round of events. The array must then equal the cluster.
func storageRandomLife(s *storageWorld, seed uint64) {
	m := storageModel{s, rand.New(rand.NewPCG(seed, 0))}
	m.configure(map[string]string{"storage.timeout": "500ms"})
	m.startAgent()
	for range 3 {
		m.changeVolume()
	}
	for range storageRounds {
		for range storageSteps {
			m.step()
		}
		m.array.inject(nil)
		m.array.start()
		m.startAgent()
		m.eventually("the array agrees with the cluster", func() error {
			m.retryRefused()
			return m.agrees()
		})
	}
	m.must(want("pods were labelled", len(m.array.calls(" Pod ")) > 0, true))

	// A fault that lasts holds up no other label.
	m.array.inject(storageFailOn(" PersistentVolume ", codes.Unknown))
	var volumes corev1.PersistentVolumeList
	m.list(&volumes)
	for _, volume := range kube.Pointers(volumes.Items) {
		m.obliterateAll(volume)
	}
	m.eventually("only the volumes' own labels are left", func() error {
		return want("a pod's label", strings.Contains(fmt.Sprint(m.array.held()), " Pod "), false)
	})
	m.array.inject(nil)
	m.topologiesAre()
	m.labelsAre()
}

// retryRefused does what the manual advises, since a refusal is not repeated by itself.
func (m storageModel) retryRefused() {
	var topologies storageapi.ResourceTopologyList
	m.list(&topologies)
	for _, rt := range kube.Pointers(topologies.Items) {
		if trouble := rt.Status.Trouble(); trouble != nil && trouble.Reason == storageapi.ReasonRefused {
			// The value stands still between calls, or the agent's copy would always be too old to write.
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"retry":"%d"}}}`, len(m.array.calls("")))
			m.must(client.IgnoreNotFound(m.Client.Patch(m.Context(), rt, client.RawPatch(types.MergePatchType, patch))))
		}
	}
}

func (m storageModel) pick(prefix string, of int) string {
	return fmt.Sprint(prefix, m.random.IntN(of))
}

func (m storageModel) step() {
	calls := len(m.array.calls(""))
	switch n := m.random.IntN(20); {
	case n < 9:
		m.changePod()
	case n < 12:
		m.changeVolume()
	case n < 13:
		name := "rt-" + m.pick("v", 4)
		m.Log("delete", name)
		m.must(client.IgnoreNotFound(m.Client.Delete(m.Context(), &storageapi.ResourceTopology{ObjectMeta: metav1.ObjectMeta{Name: name}})))
	case n < 17:
		m.changeProvider()
	default:
		m.changeAgent()
	}
	// Some steps wait for a call that they may cause, so that the next falls within it. No result depends on this.
	if m.random.IntN(2) == 0 {
		_ = wait.PollUntilContextTimeout(m.Context(), time.Millisecond, 100*time.Millisecond, true, func(context.Context) (bool, error) {
			return len(m.array.calls("")) > calls, nil
		})
	}
}

func (m storageModel) changePod() {
	name, claims, luck := m.pick("p", 5), []string{m.pick("v", 4), m.pick("v", 4)}, m.random.IntN(4)
	var pod corev1.Pod
	switch err := m.tryGet(name, &pod); {
	case err != nil && luck == 0:
		m.Log("create", name, claims)
		m.create(m.storagePod(name, claims...))
	case err != nil:
		m.Log("run", name, claims)
		m.runStoragePod(name, claims...)
	case pod.Status.Phase == corev1.PodPending && luck > 0:
		m.Log("start", name)
		m.setStatus(&pod, storagePodRuns)
	case luck == 1:
		m.Log("finish", name)
		m.setStatus(&pod, storagePodEnded)
	default:
		m.Log("delete", name)
		m.obliterateAll(&pod)
	}
}

func (m storageModel) changeVolume() {
	name, handle, luck := m.pick("v", 4), m.pick("a.", 3), m.random.IntN(3)
	volume, claim := m.newStorageVolume(name, handle), m.newStorageClaim(name, name)
	exists := m.tryGet(name, &corev1.PersistentVolume{}) == nil
	if exists && luck == 0 {
		m.Log("delete the claim of", name)
		m.obliterateAll(claim)
		return
	}
	m.obliterateAll(volume.DeepCopy(), claim.DeepCopy())
	if exists && luck == 1 {
		m.Log("delete", name)
		return
	}
	m.Log("create or replace", name, handle)
	m.create(volume, claim)
}

func (m storageModel) changeProvider() {
	switch pod := "/" + m.pick("p", 5); m.random.IntN(9) {
	case 0:
		m.Log("the provider stops")
		m.array.stop()
	case 1:
		m.Log("the provider restarts")
		m.array.stop()
		m.array.inject(nil)
		m.array.start()
	case 2:
		m.Log("the provider fails")
		m.array.inject(storageFailOn(" ", codes.Unknown))
	case 3:
		m.Log("the provider fails for", pod)
		m.array.inject(storageFailOn(pod, codes.Internal))
	case 4:
		m.Log("the provider acts, and then hangs")
		m.array.inject(storageApplyAndHang)
	case 5:
		m.Log("the provider hangs")
		m.array.inject(func(ctx context.Context, call string, _ func()) error {
			return storageApplyAndHang(ctx, call, func() {})
		})
	case 6:
		m.Log("the provider refuses")
		m.array.inject(storageFailOn(" ", codes.InvalidArgument))
	case 7:
		m.Log("the provider refuses", pod)
		m.array.inject(storageFailOn(pod, codes.InvalidArgument))
	default:
		m.Log("the provider acts, and then fails")
		m.array.inject(func(_ context.Context, _ string, apply func()) error {
			apply()
			return status.Error(codes.Aborted, "the answer was lost")
		})
	}
}

func (m storageModel) changeAgent() {
	switch kill := m.random.IntN(3) > 0; {
	case m.running == nil:
		m.Log("the agent starts")
		m.startAgent()
	case kill:
		m.Log("the agent is killed")
		m.killAgent()
	default:
		m.Log("the agent stops")
		m.stopAgent()
	}
}

// agrees works out the truth from the volumes, claims and pods alone, with none of the plugin's code.
func (m storageModel) agrees() error {
	var (
		volumes    corev1.PersistentVolumeList
		pods       corev1.PodList
		topologies storageapi.ResourceTopologyList
	)
	m.list(&volumes)
	m.list(&pods)
	m.list(&topologies)
	held := m.array.held()
	var truth []string
	// Any one of a handle's volumes may give it its name.
	named := map[string]string{}
	for _, volume := range volumes.Items {
		handle := volume.Spec.CSI.VolumeHandle
		if label := handle + " PersistentVolume " + volume.Name; named[handle] == "" || slices.Contains(held, label) {
			named[handle] = label
		}
		var claim corev1.PersistentVolumeClaim
		if m.tryGet(volume.Name, &claim) != nil || (volume.Spec.ClaimRef.UID != "" && volume.Spec.ClaimRef.UID != claim.UID) {
			continue
		}
		for _, pod := range pods.Items {
			mounted := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
				return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
			})
			if mounted && pod.Status.Phase != corev1.PodPending {
				truth = append(truth, handle+" Pod "+m.ns+"/"+pod.Name)
			}
		}
	}
	for _, label := range named {
		truth = append(truth, label)
	}
	slices.Sort(truth)
	truth = slices.Compact(truth)

	var recorded []string
	var errs []error
	for _, rt := range topologies.Items {
		for _, tag := range rt.Status.Tags {
			recorded = append(recorded, rt.Spec.VolumeHandle+" "+tag.Kind+" "+strings.TrimPrefix(tag.Namespace+"/"+tag.Name, "/"))
		}
		errs = append(errs, want(rt.Name, rt.Status.Status, storageapi.PhaseNormal), same("unconfirmed", rt.Status.UnconfirmedTags, nil))
	}
	slices.Sort(recorded)
	return errors.Join(append(errs, same("the array", held, truth), same("the statuses", recorded, truth))...)
}
