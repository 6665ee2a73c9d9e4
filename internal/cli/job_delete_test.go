package cli

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/view"
)

func TestWhyPodRemains(t *testing.T) {
	now := metav1.Now()
	for name, tc := range map[string]struct {
		age      time.Duration
		adopted  bool
		deletion *metav1.Time
		ends     string
	}{
		"it is terminating":              {time.Second, false, &now, "the pods to terminate."},
		"the job's kind may be new":      {29 * time.Second, false, nil, "learn of the new kinds."},
		"the job's kind cannot be new":   {30 * time.Second, false, nil, "garbage collector to delete the pods."},
		"Grove did not install its kind": {time.Second, true, nil, "garbage collector to delete the pods."},
	} {
		j := &view.Job{Adopted: tc.adopted, Object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-tc.age))}}}
		if got := whyPodRemains(j, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: tc.deletion}}, now.Time); !strings.HasSuffix(got, tc.ends) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
