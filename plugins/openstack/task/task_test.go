package task_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/gitrepo/gittest"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

func TestParseGit(t *testing.T) {
	_, key := gittest.NewKey(t)
	const known = "git.example ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	for name, tc := range map[string]struct{ key, value, want string }{
		"a URL from echo":         {task.KeyGitURL, "git@git.example:team/p.git\n", ""},
		"an absolute path":        {task.KeyGitURL, "git@git.example:/srv/p.git", ""},
		"a port and IPv6":         {task.KeyGitURL, "ssh://git@[2001:db8::1]:2222/p.git", ""},
		"a key from Notepad":      {task.KeyGitIdentity, "\ufeff" + string(bytes.ReplaceAll(key, []byte("\n"), []byte("\r\n"))), ""},
		"ssh-keyscan's comments":  {task.KeyGitKnownHosts, "# git.example:22 SSH-2.0\r\n" + known + "\r\n", ""},
		"a host key's comment":    {task.KeyGitKnownHosts, known + " the git server in the lab", ""},
		"HTTPS":                   {task.KeyGitURL, "https://me:sesame@git.example/p.git", "neither USER@HOST:PATH"},
		"a password":              {task.KeyGitURL, "ssh://me:sesame@git.example/p.git", "neither USER@HOST:PATH"},
		"a folder":                {task.KeyGitURL, "/srv/p.git", "neither USER@HOST:PATH"},
		"a file URL":              {task.KeyGitURL, "file:///srv/p.git", "neither USER@HOST:PATH"},
		"no URL":                  {task.KeyGitURL, "", "has no key git_url"},
		"the public key":          {task.KeyGitIdentity, "ssh-ed25519 sesame", "not a private key"},
		"no host keys":            {task.KeyGitKnownHosts, "\n", "ssh-keyscan"},
		"a host key with no host": {task.KeyGitKnownHosts, strings.TrimPrefix(known, "git.example "), "HOST TYPE KEY"},
		"a vague opt-out":         {task.KeyGitInsecure, "sesame", "neither true nor false"},
	} {
		secret := task.Files{task.KeyGitURL: []byte("git@git.example:p"), task.KeyGitIdentity: key, task.KeyGitKnownHosts: []byte(known), task.KeyGitInsecure: []byte("false")}
		secret[tc.key] = []byte(tc.value)
		git, err := task.ParseGit(secret)
		if message := fmt.Sprint(err); (err == nil) != (tc.want == "") || !strings.Contains(message, tc.want) || strings.Contains(message, "sesame") || (err == nil && len(git.KnownHosts) == 0) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func ended(code int32, reason, message string) *corev1.Pod {
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: message}}
	return &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "generate", State: state}}}}
}

func TestAFailureFitsATerminationMessage(t *testing.T) {
	root := t.TempDir()
	// JSON takes six bytes for each of these.
	if err := task.Root(root).Report(fmt.Errorf("step: %w", task.Refuse("StackInvalid", "%s", strings.Repeat("<", 9000)))); err != nil {
		t.Fatal(err)
	}
	template, err := task.Pod{}.Template()
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(filepath.Join(root, strings.TrimPrefix(template.Spec.Containers[0].TerminationMessagePath, task.PodRoot)))
	got := task.FailureOf(ended(task.ExitFinal, "Error", string(data)))
	if err != nil || len(data) > 4096 || got.Reason != "StackInvalid" || !got.Final || !strings.HasPrefix(got.Message, "step: <<<") {
		t.Errorf("got %d bytes, %+v and %v", len(data), got, err)
	}
}

func TestFailureOf(t *testing.T) {
	waiting := func(reason, message string) *corev1.Pod {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		return &corev1.Pod{Status: corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{{State: state}}}}
	}
	for _, tc := range []struct {
		pod          *corev1.Pod
		reason, tail string
	}{
		{ended(0, "Completed", ""), "", ""},
		{waiting("PodInitializing", ""), "", ""},
		{ended(137, "OOMKilled", "first\nlast\n"), "OOMKilled", "code 137: last"},
		{waiting("ImagePullBackOff", "no such image"), "ImagePullBackOff", "no such image"},
		{&corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk"}}, "Evicted", "low on disk"},
	} {
		got := task.FailureOf(tc.pod)
		if (got == nil) != (tc.reason == "") || (got != nil && (got.Reason != tc.reason || !strings.HasSuffix(got.Message, tc.tail))) {
			t.Errorf("got %+v, want %s", got, tc.reason)
		}
	}
}

func TestReadFollowsTheKubeletsLinks(t *testing.T) {
	root := task.Root(t.TempDir())
	dir := root.Dir(task.InputCustom)
	for _, err := range []error{
		os.MkdirAll(dir+"/..2026", 0o700), os.WriteFile(dir+"/..2026/.a", []byte("1"), 0o600), os.Symlink("..2026", dir+"/..data"), os.Symlink("..data/.a", dir+"/.a"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if got, err := root.Read(task.InputCustom); err != nil || !maps.EqualFunc(got, task.Files{".a": []byte("1")}, bytes.Equal) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestMask(t *testing.T) {
	mask := task.Mask(task.Files{"p": []byte("parameter_defaults:\n  AdminPassword: 0123456789\n  Longer: 0123456789abc\n  Flag: true\n  Key: {private_key: \"firstlineofkey\\nsecondlineofkey\"}\n")})
	got := mask.Replace(`AdminPassword: 0123456789, 0123456789abc, true, "firstlineofkey\nsecondlineofkey"`)
	if want := `AdminPassword: (hidden), (hidden), true, "(hidden)\n(hidden)"`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestMaskDiff(t *testing.T) {
	const head = "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n"
	passwords := task.Files{"p": []byte("parameter_defaults: {RabbitCookie: 0123456789}")}
	for patch, want := range map[string]string{
		"-url: db://a:former@h\n-x: 1\n+url: db://a:0123456789@h\n+x: 2\n": "-url: db://a:(hidden)\n-x: 1\n+url: db://a:(hidden)@h\n+x: 2\n",
		"-0123456789\n+former\n":                                        "-(hidden)\n+(hidden)\n",
		"-  RabbitCookie: one\n+  RabbitCookie: two\n":                  "-  RabbitCookie: (hidden)\n+  RabbitCookie: (hidden)\n",
		"+  \"ldap::bind_password\": \"mine\",\n+  PasswordLength: 8\n": "+  \"ldap::bind_password\": \"(hidden)\n+  PasswordLength: 8\n",
	} {
		if got := task.MaskDiff(passwords, head+patch+head); got != head+want+head {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}
