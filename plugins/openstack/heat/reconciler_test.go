package heat

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestOnlyARunOfTheFirstReleaseKeepsItsOpenHeat(t *testing.T) {
	type heat = api.OpenStackEphemeralHeat
	for name, tc := range map[string]struct {
		change func(*heat, *corev1.ConfigMap)
		kept   bool
	}{
		"a generator's":        {func(*heat, *corev1.ConfigMap) {}, true},
		"a user's":             {func(h *heat, _ *corev1.ConfigMap) { h.OwnerReferences = nil }, false},
		"one for new inputs":   {func(h *heat, _ *corev1.ConfigMap) { h.Generation++ }, false},
		"one of this release":  {func(h *heat, c *corev1.ConfigMap) { c.Data = configFiles(h) }, false},
		"one that has no file": {func(_ *heat, c *corev1.ConfigMap) { c.ResourceVersion = "" }, false},
	} {
		h, config, generator := &heat{}, &corev1.ConfigMap{}, &api.OpenStackConfigGenerator{}
		h.OwnerReferences, config.ResourceVersion = kube.OwnedBy(generator, api.KindOf(generator).GroupVersionKind), "1"
		h.Progress().Enter(api.Provisioned, "", "", time.Time{})
		if tc.change(h, config); predatesPassword(h, config) != tc.kept {
			t.Errorf("%s: want kept to be %t", name, tc.kept)
		}
	}
}
