package members

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestIndex(t *testing.T) {
	type labels = map[string]string
	selecting := func(matchLabels labels) gangapi.PodGroup {
		return gangapi.PodGroup{Selection: &gangapi.PodSelection{MatchLabels: matchLabels}}
	}
	naming := func(namespace string) gangapi.PodGroup {
		return gangapi.PodGroup{PodReferences: []gangapi.NamespacedName{{Namespace: namespace, Name: "p"}}}
	}
	ofJob, ofRole, ofOtherJob := selecting(labels{"job": "j"}), selecting(labels{"job": "j", "role": "w"}), selecting(labels{"job": "other"})
	both := gangapi.PodGroup{Selection: ofOtherJob.Selection, PodReferences: naming("a").PodReferences}
	const none = -1
	for name, tc := range map[string]struct {
		groups []gangapi.PodGroup
		want   int
	}{
		"a name beats an earlier selection":  {[]gangapi.PodGroup{ofJob, naming("a")}, 1},
		"the first that names it":            {[]gangapi.PodGroup{naming("a"), naming("a")}, 0},
		"the first that selects it":          {[]gangapi.PodGroup{ofJob, ofJob}, 0},
		"the first, whatever its keys":       {[]gangapi.PodGroup{ofOtherJob, ofRole, ofJob}, 1},
		"a label that it lacks is not empty": {[]gangapi.PodGroup{selecting(labels{"part": ""})}, none},
		"a name in another namespace":        {[]gangapi.PodGroup{naming("b")}, none},
		"a name in a group that selects":     {[]gangapi.PodGroup{both}, none},
	} {
		t.Run(name, func(t *testing.T) {
			var index Index[int]
			gang := &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}, Spec: gangapi.PodGangSpec{PodGroups: tc.groups}}
			index.AddGang(gang, func(group int) int { return group })
			got, found := index.Find(&metav1.ObjectMeta{Namespace: "a", Name: "p", Labels: labels{"job": "j", "role": "w"}})
			if !found {
				got = none
			}
			if got != tc.want {
				t.Errorf("got group %d, want %d", got, tc.want)
			}
		})
	}
}
