package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

const forwardPatch = `diff --git a/a b/a
old mode 100644
new mode 100755
index 1..2
--- a/a
+++ b/a
@@ -1,0 +2 @@ first
+++ looks like a header
@@ -5,2 +6 @@
--- so does this
-old
\ No newline at end of file
+new
diff --git a/b b/b
new file mode 100644
index 0..3
--- /dev/null
+++ b/b
@@ -0,0 +1 @@
+b
diff --git a/c b/c
deleted file mode 100644
index 4..0
Binary files a/c and /dev/null differ
`

const backwardPatch = `diff --git a/a b/a
old mode 100755
new mode 100644
index 2..1
--- a/a
+++ b/a
@@ -2 +1,0 @@ first
-++ looks like a header
@@ -6 +5,2 @@
-new
+-- so does this
+old
\ No newline at end of file
diff --git a/b b/b
deleted file mode 100644
index 3..0
--- a/b
+++ /dev/null
@@ -1 +0,0 @@
-b
diff --git a/c b/c
new file mode 100644
index 0..4
Binary files /dev/null and b/c differ
`

func TestReverse(t *testing.T) {
	for from, to := range map[string]string{forwardPatch: backwardPatch, backwardPatch: forwardPatch, "": ""} {
		if diff := cmp.Diff(to, reverse(from)); diff != "" {
			t.Error(diff)
		}
	}
}

func versionedCloud() cloud {
	meta := func(name string, minute int) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(time.Unix(int64(minute)*60, 0))}
	}
	all := cloud{&api.OpenStackConfigGenerator{ObjectMeta: meta("default", 0), Status: api.ConfigGeneratorStatus{ConfigHash: "v6"}}}
	for i := range 7 {
		all = append(all, &api.OpenStackConfigVersion{ObjectMeta: meta(fmt.Sprint("v", i), i), Spec: api.ConfigVersionSpec{ConfigGeneratorName: "default"}})
	}
	only[*api.OpenStackConfigVersion](all)[6].Spec.Diff = backwardPatch
	all = append(all, &api.OpenStackConfigVersion{ObjectMeta: meta("v60", 9), Spec: api.ConfigVersionSpec{ConfigGeneratorName: "gone"}})
	// The later Deploy went back to the earlier version.
	for minute, version := range []string{"v5", "v0"} {
		all = append(all, &api.OpenStackDeploy{
			ObjectMeta: meta("deploy-"+version, minute), Spec: api.DeploySpec{ConfigGenerator: "default"}, Status: api.DeployStatus{ConfigVersion: version},
		})
	}
	return all
}

func TestVersionsInTheTree(t *testing.T) {
	var got []string
	walk(versionedCloud().tree(false), func(n *node, branch string) {
		if n.Kind == "ConfigVersion" || n.Kind == "" {
			got = append(got, strings.TrimSpace(fmt.Sprintln(branch != "", n.Name, n.State, n.Detail+n.Blocker)))
		}
	})
	want := []string{"true v6 Current 3 files, +3 -2", "true v5 Stored", "true v4 Stored", "true v3 Stored", "true v0 Deployed", "true and 2 more", "false v60 Stored"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAVersionByItsBeginning(t *testing.T) {
	for name, want := range map[string]string{"v6": "v6", "v": "the names of 8 versions", "x": "no version's name begins"} {
		found, err := versionedCloud().version(name)
		if (err == nil && found.Name != want) || (err != nil && !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
