package kube

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Rule makes an RBAC rule from lists that are separated by spaces.
func Rule(group, resources, verbs string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: strings.Fields(resources), Verbs: strings.Fields(verbs), ResourceNames: names}
}
