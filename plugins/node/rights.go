package node

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

func rights(options map[string]string) []client.Object {
	kubelet := "nodes/pods nodes/configz"
	if options[optionAccess] == accessProxy {
		kubelet = "nodes/proxy"
	}
	rules := []rbacv1.PolicyRule{
		kube.Rule("", "nodes", "list watch"),
		kube.Rule("", kubelet, "get"),
		kube.Rule(api.Group, api.ResourceSLO, "list watch"),
		kube.Rule(api.Group, api.ResourceMetric, "get list watch create"),
		kube.Rule(api.Group, api.ResourceMetric+"/status", "update"),
		kube.Rule(topology.Group, topology.Resource, "list watch create update"),
	}
	if authority, err := ParseConfigMap(options[optionConfigMap]); err == nil {
		rules = append(rules, kube.Rule("", "configmaps", "get", authority.Name))
	}
	return []client.Object{
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: Name}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: Name}, Rules: rules},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: kube.SystemNamespace, Name: Name}},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: Name},
		},
	}
}

// ownNodePolicy lets an agent write only the objects that bear its node's name. RBAC cannot say
// that, since all agents have one ServiceAccount; but a pod's token names the node that it runs on.
func ownNodePolicy() []client.Object {
	const nodeName = "authentication.kubernetes.io/node-name"
	writes := func(group string, resources ...string) admissionv1.NamedRuleWithOperations {
		return admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			// The scope is spelt out because the list is atomic, and would else differ from what is stored.
			Rule: admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: resources, Scope: new(admissionv1.ClusterScope)},
		}}
	}
	return []client.Object{
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: Name}, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{
				MatchPolicy: new(admissionv1.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
				ResourceRules: []admissionv1.NamedRuleWithOperations{
					writes(api.Group, api.ResourceMetric, api.ResourceMetric+"/status"), writes(topology.Group, topology.Resource),
				},
			},
			MatchConditions: []admissionv1.MatchCondition{{
				Name: "node-agent", Expression: fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'", kube.SystemNamespace, Name),
			}},
			Validations: []admissionv1.Validation{{
				Expression: fmt.Sprintf("has(request.userInfo.extra) && '%s' in request.userInfo.extra && object.metadata.name in request.userInfo.extra['%[1]s']", nodeName),
				Message:    "a node's agent may write only the objects of the node that its pod runs on",
				Reason:     new(metav1.StatusReasonForbidden),
			}},
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: Name}, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}
