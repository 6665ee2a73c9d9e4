package kube

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type entries = map[string]string

// child has one label of its own.
func child(labels, annotations entries) *metav1.ObjectMeta {
	meta := &metav1.ObjectMeta{Labels: entries{"own": "child"}}
	Inherit(meta, labels, annotations)
	return meta
}

func TestAChildsOwnLabelWinsAndTheUsersMapIsLeftAlone(t *testing.T) {
	labels := entries{"own": "user", "team": "a"}
	expect(t, entries{"own": "child", "team": "a"}, child(labels, nil).Labels)
	expect(t, entries{"own": "user", "team": "a"}, labels)
}

func TestUpdateMetaFollowsTheUserAndSparesOtherTools(t *testing.T) {
	tests := map[string]struct{ labels, annotations entries }{
		"no change":                     {entries{"own": "user", "team": "a"}, entries{"note": "a"}},
		"new values":                    {entries{"team": "b"}, entries{"note": "b"}},
		"everything removed":            {},
		"keys moved to the other place": {entries{"note": "a"}, entries{"team": "a"}},
	}
	withTool := func(meta *metav1.ObjectMeta) *metav1.ObjectMeta {
		metav1.SetMetaDataLabel(meta, "tool", "x")
		metav1.SetMetaDataAnnotation(meta, "tool", "x")
		return meta
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			live := withTool(child(entries{"own": "user", "team": "a"}, entries{"note": "a"}))
			UpdateMeta(live, child(tc.labels, tc.annotations))
			expect(t, withTool(child(tc.labels, tc.annotations)), live)
		})
	}
}
