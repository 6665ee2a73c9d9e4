package install

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
)

const (
	kindCRD        = "CustomResourceDefinition"
	kindNamespace  = "Namespace"
	kindDeployment = "Deployment"

	pollEvery    = 100 * time.Millisecond
	servedWithin = time.Minute
)

// Installer changes a cluster, and reports each object with what became of it.
type Installer struct {
	Client client.Client
	// DryRun says that Client stores nothing, so there is nothing to wait for.
	DryRun bool
	Report func(obj client.Object, action string)
}

// Apply makes the cluster hold these objects, and no others of an earlier installation but its CRDs.
func (i Installer) Apply(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, obj := range objects {
		action, err := i.apply(ctx, obj)
		if err != nil {
			return fmt.Errorf("apply %s: %w", kube.Ref(obj), err)
		}
		i.Report(obj, action)
	}
	if err := i.prune(ctx, objects); err != nil {
		return err
	}
	return i.awaitKinds(ctx, objects)
}

func (i Installer) prune(ctx context.Context, keep []*unstructured.Unstructured) error {
	installed, err := listInstalled(ctx, i.Client)
	if err != nil {
		return err
	}
	surplus := slices.DeleteFunc(installed, func(obj *unstructured.Unstructured) bool {
		return slices.ContainsFunc(keep, func(wanted *unstructured.Unstructured) bool { return kube.Ref(wanted) == kube.Ref(obj) })
	})
	for _, obj := range surplus {
		if err := i.remove(ctx, obj); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(surplus, func(obj *unstructured.Unstructured) bool { return obj.GetKind() == kindDeployment }) {
		return i.freeLease(ctx)
	}
	return nil
}

// freeLease acts for an agent that has just lost the right to give the Lease back.
// Until it expired, the plugin would leave new jobs to that agent, and nobody would start them.
func (i Installer) freeLease(ctx context.Context) error {
	held, err := getLease(ctx, i.Client)
	if held == nil {
		return err
	}
	// The zero time is before any expiry, so no clock matters.
	if holder, err := lease.Current(ctx, i.Client, time.Time{}); !holder.Agent {
		return err
	}
	return i.remove(ctx, held)
}

func getLease(ctx context.Context, reader client.Reader) (*unstructured.Unstructured, error) {
	return kube.Stored(ctx, reader, named(coordinationv1.SchemeGroupVersion.WithKind("Lease"), kube.SystemNamespace, lease.Name))
}

func named(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetNamespace(namespace)
	obj.SetName(name)
	return obj
}

func (i Installer) apply(ctx context.Context, wanted *unstructured.Unstructured) (action string, err error) {
	before, err := kube.Stored(ctx, i.Client, wanted)
	switch {
	case err != nil:
		return "", err
	case before != nil && kube.Deleting(before):
		return "", fmt.Errorf("it is being deleted; install again when kubectl get %s finds it no more", kube.Ref(wanted))
	case before != nil && !ours(before) && wanted.GetKind() == kindNamespace:
		// Without our label, uninstall will leave the user's namespace in place.
		return "unchanged", nil
	case before != nil && wanted.GetKind() == kindCRD && holdsCRD(before, wanted):
		// The API server takes up to half a second to find that out.
		return "unchanged", nil
	}
	after := wanted.DeepCopy()
	err = i.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(after), client.FieldOwner(InstalledBy), client.ForceOwnership)
	switch {
	case i.DryRun && apierrors.IsNotFound(err):
		// The namespace was not stored either.
		return "created", nil
	case err != nil:
		return "", err
	case before == nil:
		return "created", nil
	case same(before, after):
		return "unchanged", nil
	default:
		return "configured", nil
	}
}

// holdsCRD errs towards false. The annotations include the release, so an upgrade always applies.
func holdsCRD(live, wanted *unstructured.Unstructured) bool {
	spec := func(crd *unstructured.Unstructured) map[string]any {
		fields, _ := crd.Object["spec"].(map[string]any)
		// The server's default.
		filled := map[string]any{"conversion": map[string]any{"strategy": "None"}}
		maps.Copy(filled, fields)
		return filled
	}
	return maps.Equal(live.GetLabels(), kube.Merge(live.GetLabels(), wanted.GetLabels())) &&
		maps.Equal(live.GetAnnotations(), kube.Merge(live.GetAnnotations(), wanted.GetAnnotations())) &&
		reflect.DeepEqual(spec(live), spec(wanted))
}

// listInstalled finds what any installation wrote, but for CRDs and the namespace. It is in the
// order of removal: the policies that would gate pods for an agent that has gone, then the agent, then its rights.
func listInstalled(ctx context.Context, reader client.Reader) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for _, kind := range []schema.GroupVersionKind{
		admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicyBinding"),
		admissionv1.SchemeGroupVersion.WithKind("MutatingAdmissionPolicy"),
		appsv1.SchemeGroupVersion.WithKind(kindDeployment),
		appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
		policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"),
		schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("Role"),
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
		corev1.SchemeGroupVersion.WithKind("ConfigMap"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"),
	} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		if err := reader.List(ctx, list, client.InNamespace(kube.SystemNamespace), client.MatchingLabels{LabelInstalledBy: InstalledBy}); err != nil && !meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("list what is installed: %w", err)
		}
		objects = append(objects, kube.Pointers(list.Items)...)
	}
	return objects, nil
}

func (i Installer) remove(ctx context.Context, obj client.Object) error {
	if err := i.Client.Delete(ctx, obj); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s: %w", kube.Ref(obj), err)
	}
	i.Report(obj, "deleted")
	return nil
}

// awaitKinds returns once the new kinds can be listed, so that the user's next command finds them.
func (i Installer) awaitKinds(ctx context.Context, objects []*unstructured.Unstructured) error {
	for _, crd := range objects {
		if i.DryRun || crd.GetKind() != kindCRD {
			continue
		}
		var last error
		err := wait.PollUntilContextTimeout(ctx, pollEvery, servedWithin, true, func(ctx context.Context) (bool, error) {
			_, last = countObjects(ctx, i.Client, crd)
			return !kube.Absent(last), nil
		})
		if err != nil {
			return fmt.Errorf("%s is not served after %s (%v); see kubectl describe %[1]s", kube.Ref(crd), servedWithin, last) //nolint:errorlint // not to be explained as a missing installation
		}
	}
	return nil
}

// countObjects counts the objects of a CRD's kind in all namespaces.
func countObjects(ctx context.Context, c client.Client, crd *unstructured.Unstructured) (int64, error) {
	mapping, err := c.RESTMapper().RESTMapping(definedKind(crd))
	if err != nil {
		return 0, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(mapping.GroupVersionKind)
	if err := c.List(ctx, list, client.Limit(1)); err != nil {
		return 0, err
	}
	count := int64(len(list.Items))
	if remaining := list.GetRemainingItemCount(); remaining != nil {
		count += *remaining
	}
	return count, nil
}

// AwaitAgent returns once the agent's Deployment has rolled out.
func AwaitAgent(ctx context.Context, reader client.Reader) error {
	return wait.PollUntilContextCancel(ctx, 5*pollEvery, true, func(ctx context.Context) (bool, error) {
		var d appsv1.Deployment
		err := reader.Get(ctx, client.ObjectKey{Namespace: kube.SystemNamespace, Name: AgentName}, &d)
		return err == nil && rolledOut(&d), err
	})
}

func rolledOut(d *appsv1.Deployment) bool {
	wanted := *d.Spec.Replicas
	return d.Status.ObservedGeneration >= d.Generation && d.Status.Replicas == wanted &&
		d.Status.UpdatedReplicas == wanted && d.Status.AvailableReplicas == wanted
}
