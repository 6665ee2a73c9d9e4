//go:build unix

package takeover_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/takeover"
)

func crd(group, version, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[4]s.%[1]s},
		spec: {group: %[1]s, scope: Namespaced, names: {kind: %[3]s, plural: %[4]s},
		versions: [{name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group, version, kind, strings.ToLower(kind)+"s")
}

// webhooks call a Service that does not exist, as a stopped operator's do. Only upstream's fail closed.
func webhooks(kind, name string, hooks ...string) string {
	policy := "Fail"
	if strings.HasPrefix(name, "policy") {
		policy = "Ignore"
	}
	for i, hook := range hooks {
		hooks[i] = fmt.Sprintf(`{name: %s, failurePolicy: %s, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}},
			rules: [{apiGroups: [grove.io, ""], apiVersions: ["*"], operations: [UPDATE], resources: [podcliquesets, podcliques, secrets]}]}`, hook, policy)
	}
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: %s}, webhooks: [%s]}`, kind, name, strings.Join(hooks, ","))
}

func finalized(apiVersion, kind, name, finalizers string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: default, name: %s, finalizers: [%s]}}`, apiVersion, kind, name, finalizers)
}

func owned(apiVersion, kind, name string, set client.Object) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {namespace: default, name: %q,
		ownerReferences: [{apiVersion: grove.io/v1alpha1, kind: PodCliqueSet, name: %s, uid: %q, controller: true}]}}`, apiVersion, kind, name, set.GetName(), set.GetUID())
}

func retire(ctx context.Context, c client.Client) (reports []string, err error) {
	err = takeover.Upstream{}.Retire(ctx, c, func(obj client.Object, action string) { reports = append(reports, kube.Ref(obj)+" "+action) })
	return reports, err
}

func testRetire(t *testing.T, c client.WithWatch) {
	const grove, rbac = "grove.io/v1alpha1", "rbac.authorization.k8s.io/v1"
	ctx := t.Context()
	expect := func(c client.Client, want ...string) {
		t.Helper()
		got, err := retire(ctx, c)
		must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatalf("reports (-want +got):\n%s", diff)
		}
	}
	expect(c) // with no CRD

	for _, kind := range []string{"PodCliqueSet", "PodCliqueScalingGroup", "PodClique"} {
		create(t, c, crd("grove.io", "v1alpha1", kind))
	}
	create(t, c, crd("resource.nvidia.com", "v1beta1", "ComputeDomain"))
	set := create(t, c, finalized(grove, "PodCliqueSet", "llm", "grove.io/podcliqueset.grove.io"))
	roleless := create(t, c, finalized(grove, "PodCliqueSet", "roleless", ""))
	tokenless := create(t, c, finalized(grove, "PodCliqueSet", "tokenless", ""))
	group := create(t, c, finalized(grove, "PodCliqueScalingGroup", "llm-0-g", "grove.io/podcliquescalinggroup.grove.io"))
	clique := create(t, c, finalized(grove, "PodClique", "llm-0-a", "grove.io/other, grove.io/podclique.grove.io"))
	stuck := create(t, c, finalized(grove, "PodClique", "stuck", "grove.io/podclique.grove.io"))
	must(t, c.Delete(ctx, stuck))
	domain := create(t, c, finalized("resource.nvidia.com/v1beta1", "ComputeDomain", "llm-0-d", "grove.io/computedomain-finalizer, example.com/driver"))
	role := create(t, c, owned(rbac, "Role", "grove.io:pcs:llm", set))
	create(t, c, owned(rbac, "Role", "grove.io:pcs:tokenless", tokenless))
	token := create(t, c, owned("v1", "Secret", "llm-ic-sat", set))
	untouched := []*unstructured.Unstructured{
		create(t, c, owned("v1", "Secret", "roleless-ic-sat", roleless)),
		create(t, c, finalized("v1", "Secret", "tokenless-ic-sat", "")),
		create(t, c, webhooks("Validating", "policy-engine", "grove.io.policy.example")),
		create(t, c, webhooks("Mutating", "policy-mixed", "pcs.defaulting.webhooks.grove.io", "other.policy.example")),
		create(t, c, webhooks("Mutating", "policy-empty")),
	}
	create(t, c, webhooks("Mutating", "defaulting", "pcs.defaulting.webhooks.grove.io"))
	create(t, c, webhooks("Validating", "authorizer", "authorizer.webhooks.grove.io"))
	until(t, "the webhooks refuse writes", func() bool {
		return apierrors.IsInternalError(c.Patch(ctx, set.DeepCopy(), merge(`{"metadata": {"labels": {"a": "b"}}}`), client.DryRunAll))
	})

	all := []string{
		"mutatingwebhookconfiguration.admissionregistration.k8s.io/defaulting deleted",
		"validatingwebhookconfiguration.admissionregistration.k8s.io/authorizer deleted",
		"computedomain.resource.nvidia.com/llm-0-d finalizer removed",
		"podclique.grove.io/llm-0-a finalizer removed",
		"podclique.grove.io/stuck finalizer removed",
		"podcliquescalinggroup.grove.io/llm-0-g finalizer removed",
		"podcliqueset.grove.io/llm finalizer removed",
		"secret/llm-ic-sat handed to role.rbac.authorization.k8s.io/grove.io:pcs:llm",
	}
	expect(client.NewDryRunClient(c), all...)

	interrupted, interrupt := context.WithCancel(ctx)
	defer interrupt()
	err := takeover.Upstream{}.Retire(interrupted, c, func(obj client.Object, _ string) {
		if obj.GetName() == domain.GetName() {
			interrupt()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("an interruption gave %v", err)
	}
	expect(client.NewDryRunClient(c), all[3:]...)
	expect(troubled(t, c, clique), all[3:]...)
	expect(c)

	for obj, want := range map[*unstructured.Unstructured][]string{set: nil, group: nil, clique: {"grove.io/other", "example.com/late"}, domain: {"example.com/driver"}} {
		if got := stored(t, c, obj).GetFinalizers(); !slices.Equal(got, want) {
			t.Errorf("%s has the finalizers %q, want %q", obj.GetName(), got, want)
		}
	}
	if stored(t, c, stuck) != nil {
		t.Error("a clique that was being deleted is still there")
	}
	for _, obj := range untouched {
		if diff := cmp.Diff(obj, stored(t, c, obj)); diff != "" {
			t.Errorf("%s was changed:\n%s", obj.GetName(), diff)
		}
	}
	if owners := stored(t, c, token).GetOwnerReferences(); len(owners) != 1 || owners[0].UID != role.GetUID() {
		t.Errorf("%s is owned by %v, want only the Role", token.GetName(), owners)
	}
	must(t, c.Delete(ctx, role))
	until(t, "the token goes with the Role", func() bool { return stored(t, c, token) == nil })
}

// troubled has somebody add a finalizer to a clique just before its patch, and an API server
// call a deleted webhook once. It also checks that no Secret is asked for whole.
func troubled(t *testing.T, c client.WithWatch, clique *unstructured.Unstructured) client.Client {
	var (
		race   sync.Once
		called atomic.Bool
	)
	check := func(obj client.Object) {
		if _, partial := obj.(*metav1.PartialObjectMetadata); !partial {
			t.Errorf("more than metadata was asked for, with a %T", obj)
		}
	}
	return interceptor.NewClient(c, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			check(obj)
			return c.Get(ctx, key, obj, opts...)
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) (err error) {
			check(obj)
			if obj.GetName() == "llm" && !called.Swap(true) {
				return apierrors.NewInternalError(errors.New(`failed calling webhook "pcs.validating.webhooks.grove.io"`))
			}
			if obj.GetName() == clique.GetName() {
				race.Do(func() {
					err = c.Patch(ctx, clique.DeepCopy(), merge(`{"metadata": {"finalizers": ["grove.io/other", "grove.io/podclique.grove.io", "example.com/late"]}}`))
				})
			}
			if err != nil {
				return err
			}
			return c.Patch(ctx, obj, patch, opts...)
		},
	})
}
