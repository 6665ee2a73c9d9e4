package openstack

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestVersionsAreListedAndCompared(t *testing.T) {
	s := withAgent(t).newSite()
	s.must(contains(s.grove("openstack", "versions").stderr, "No versions found"))
	first := s.version("va1", map[string]string{"vars": "kept\n\told\n"})
	s.version("va2", map[string]string{"vars": "kept\n\tnew \x1b[2J " + adminPassword + "\n"})
	diff := func(code int, words string, args ...string) {
		t.Helper()
		r := s.run(append([]string{"openstack", "diff"}, args...)...)
		s.must(same("the exit code after "+r.stdout+r.stderr, r.code, code), contains(r.stdout+r.stderr, words))
	}
	diff(1, "@@ -2 +2 @@ kept\n-\told\n+\tnew \\x1b[2J (hidden)\n", "va1", "va2")
	diff(2, "no version has been deployed", "va2")
	diff(2, "2 versions begin with", "va")
	s.git.Git("tag", "latest", "va1")
	diff(0, "No differences", "va1")

	// The diff that a version holds needs neither the repository nor its Secret.
	s.patch(get[api.OpenStackConfigVersion](s.world, "va1"), `{metadata: {annotations: {%s: %q}}}`, api.AnnotationCommit, first)
	s.patch(get[api.OpenStackConfigVersion](s.world, "va2"), `{metadata: {annotations: {%s: %q}}, spec: {diff: %q}}`, api.AnnotationDiffCommit, first,
		"diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1 +0,0 @@\n-recorded\n")
	s.delete(get[corev1.Secret](s.world, "git"))
	diff(1, "@@ -0,0 +1 @@\n+recorded\n", "va1", "va2")
	diff(2, "read the git Secret", "va1", "va2", "--all")
	s.must(contains(strings.Join(strings.Fields(s.grove("openstack", "versions", "-o", "wide").stdout), " "), "va2 default Stored 1 file, +1 -0", first))
}
