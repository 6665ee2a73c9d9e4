package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"

	"github.com/kubectl-grove/grove/plugins/openstack/gitrepo/gittest"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

type files = map[string]string

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func open(t *testing.T, secret task.Files) *Repo {
	t.Helper()
	access, err := task.ParseGit(secret)
	must(t, err)
	repo, err := Open(access, t.TempDir())
	must(t, err)
	return repo
}

func folder(t *testing.T, content files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range content {
		must(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func contentOf(t *testing.T, dir string) files {
	t.Helper()
	content := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		content[name] = string(data)
		return err
	}))
	return content
}

// publish works from a fresh copy, as each Job does.
func publish(t *testing.T, server *gittest.Server, branch, dir string) Version {
	t.Helper()
	repo := open(t, server.Secret)
	must(t, repo.Fetch(t.Context()))
	version, err := repo.Publish(t.Context(), branch, dir, "test", time.Now())
	must(t, err)
	return version
}

func TestAVersionComesBackAsItWasPushed(t *testing.T) {
	t.Parallel()
	server := gittest.Start(t)
	// Git sorts a.b before the folder a, and checks that on receipt.
	content := files{"a/b": "1\n", "a.b": "2", ".gitignore": "*\n", "run": "#!/bin/sh\n"}
	dir := folder(t, content)
	must(t, os.Chmod(dir+"/run", 0o700), os.Symlink("a/b", dir+"/link"), os.MkdirAll(dir+"/empty", 0o700), os.CopyFS(dir+"/a/.git", os.DirFS(folder(t, files{"HEAD": "x"}))))
	pushed := publish(t, server, "one", dir)
	same(t, "the branches", server.Git("branch", "--format=%(refname:short)"), "master\none")
	same(t, "the tree", server.Git("ls-tree", "-r", "--format=%(objectmode) %(path)", "one"), "100644 .gitignore\n100644 a.b\n100644 a/b\n120000 link\n100755 run")

	repo, out := open(t, server.Secret), t.TempDir()
	must(t, repo.Fetch(t.Context(), "one"))
	fetched, err := repo.Branch("one")
	must(t, err, repo.Checkout(fetched, out))
	content["link"] = content["a/b"]
	same(t, "the commit", fetched.Commit, pushed.Commit)
	same(t, "the files", contentOf(t, out), content)
	if info, err := os.Stat(out + "/run"); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the script is not executable: %v", err)
	}
}

func TestPublishingAgainKeepsHistory(t *testing.T) {
	t.Parallel()
	server := gittest.Start(t)
	first := publish(t, server, "one", folder(t, files{"a": "1"}))
	same(t, "the commit of the same files", publish(t, server, "one", folder(t, files{"a": "1"})).Commit, first.Commit)
	publish(t, server, "one", folder(t, files{"b": "2"}))
	same(t, "the files", server.Git("ls-tree", "--name-only", "one"), "b")
	same(t, "the parent", server.Git("rev-parse", "one^"), first.Commit)

	server.Git("branch", "-m", "master", "main")
	publish(t, server, "two", folder(t, files{"a": "1"}))
	same(t, "the branches beside main", server.Git("branch", "--format=%(refname:short)"), "main\none\ntwo")
}

func TestLatestMovesBothWays(t *testing.T) {
	t.Parallel()
	server := gittest.Start(t)
	one, two := publish(t, server, "one", folder(t, files{"a": "1"})), publish(t, server, "two", folder(t, files{"a": "2"}))
	watcher := open(t, server.Secret)
	deployed := func() string {
		must(t, watcher.Fetch(t.Context()))
		version, _, err := watcher.Deployed()
		must(t, err)
		return version.Commit
	}
	same(t, "latest at first", deployed(), "")
	for _, version := range []Version{two, one, one} {
		repo := open(t, server.Secret)
		must(t, repo.Fetch(t.Context(), version.Name), repo.MoveLatest(t.Context(), version.Commit))
		same(t, "latest", deployed(), version.Commit)
	}
	server.Git("tag", "--force", "--annotate", "--message=by hand", Latest, "two")
	same(t, "an annotated latest", deployed(), two.Commit)
	repo := open(t, server.Secret)
	must(t, repo.Fetch(t.Context(), "one"), repo.MoveLatest(t.Context(), one.Commit))
	same(t, "latest after that", deployed(), one.Commit)
}

func TestFaultsOfAccessAreNamed(t *testing.T) {
	t.Parallel()
	server := gittest.Start(t)
	publish(t, server, "one", folder(t, files{"a": "1"}))
	stranger, strangersKey := gittest.NewKey(t)
	host, _, _ := strings.Cut(string(server.Secret[task.KeyGitKnownHosts]), " ")
	otherKey := []byte(host + " " + string(ssh.MarshalAuthorizedKey(stranger.PublicKey())))
	for name, tc := range map[string]struct {
		edit           task.Files
		branch, reason string
	}{
		"a changed host key": {task.Files{task.KeyGitKnownHosts: otherKey}, "one", "GitHostKeyUnknown"},
		"an unlisted host":   {task.Files{task.KeyGitKnownHosts: []byte(strings.Replace(string(otherKey), host, "git.example", 1))}, "one", "GitHostKeyUnknown"},
		"no check":           {task.Files{task.KeyGitKnownHosts: otherKey, task.KeyGitInsecure: []byte("true\n")}, "one", ""},
		"a stranger's key":   {task.Files{task.KeyGitIdentity: strangersKey}, "one", "GitKeyRefused"},
		"no such repository": {task.Files{task.KeyGitURL: fmt.Appendf(nil, "%s-x", server.Secret[task.KeyGitURL])}, "one", "GitRepositoryMissing"},
		"no such branch":     {nil, "two", "BranchMissing"},
		"a pattern":          {nil, "*", "BranchMissing"},
	} {
		t.Run(name, func(t *testing.T) {
			secret := maps.Clone(server.Secret)
			maps.Copy(secret, tc.edit)
			failure := &task.Failure{}
			if err := open(t, secret).Fetch(t.Context(), tc.branch); (err != nil && !errors.As(err, &failure)) || failure.Reason != tc.reason {
				t.Errorf("got %v (%s), want %q", err, failure.Reason, tc.reason)
			}
		})
	}
}

func TestASilentServerDoesNotOutlastTheContext(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		if conn, err := listener.Accept(); err == nil {
			cancel()
			<-t.Context().Done()
			_ = conn.Close()
		}
	}()
	_, key := gittest.NewKey(t)
	err = open(t, task.Files{task.KeyGitURL: []byte("ssh://" + listener.Addr().String() + "/x"), task.KeyGitIdentity: key, task.KeyGitInsecure: []byte("true")}).Fetch(ctx)
	if must(t, listener.Close()); err == nil || !strings.Contains(err.Error(), "canceled") {
		t.Errorf("got %v", err)
	}
}

func diffOf(t *testing.T, before, after files, options DiffOptions) string {
	t.Helper()
	repo, err := Open(task.Git{URL: "git@git.example:unused"}, t.TempDir())
	must(t, err)
	version := func(content files) Version {
		tree, err := repo.storeDir(folder(t, content))
		must(t, err)
		commit, err := repo.storeCommit(tree, "test", time.Now())
		must(t, err)
		return Version{Commit: commit.String()}
	}
	patch, err := repo.Diff(t.Context(), version(before), version(after), options)
	must(t, err)
	return patch
}

func TestGitAppliesTheDiff(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() files {
		content := files{}
		for i := range 60 {
			var text strings.Builder
			for line := range 12 {
				text.WriteString([]string{"", "x\n", "-- y\n", fmt.Sprintln(line), fmt.Sprintln(line), fmt.Sprintln(line), fmt.Sprintln(line), fmt.Sprintln(line)}[random.IntN(8)])
			}
			if content[fmt.Sprint("f", i)] = text.String() + []string{"", "end"}[random.IntN(2)]; random.IntN(10) == 0 {
				delete(content, fmt.Sprint("f", i))
			}
		}
		return content
	}
	for _, lines := range []int{0, 1, 3} {
		before, after := draw(), draw()
		dir := folder(t, before)
		apply := exec.CommandContext(t.Context(), "git", "apply", "--unidiff-zero")
		apply.Dir, apply.Stdin = dir, strings.NewReader(diffOf(t, before, after, DiffOptions{Context: lines}))
		if output, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("with %d lines of context: %v\n%s", lines, err, output)
		}
		same(t, fmt.Sprint("the files after a diff with context ", lines), contentOf(t, dir), after)
	}
}

func TestOnlyNoiseIsLeftOut(t *testing.T) {
	t.Parallel()
	before := files{task.InventoryFile: "a\n", "tripleo-ansible/ansible.cfg": "a\n", "ids": "x: 1\ndeploy_server_id: a\n", "mixed": "x: 1\ndeploy_server_id: a\n", "grown": "a\n", "shrunk": "a\nb\n"}
	after := files{task.InventoryFile: "b\n", "tripleo-ansible/ansible.cfg": "b\n", "ids": "x: 1\ndeploy_server_id: b\n", "mixed": "x: 2\ndeploy_server_id: b\n", "grown": "a\nb\n", "shrunk": "a\n", "new": "deploy_server_id: c\n"}
	for all, want := range map[bool][]string{
		false: {"grown", "mixed", "new", "shrunk"},
		true:  {"grown", "ids", "mixed", "new", "shrunk", "tripleo-ansible/ansible.cfg", task.InventoryFile},
	} {
		var got []string
		for line := range strings.Lines(diffOf(t, before, after, DiffOptions{All: all})) {
			if name, ok := strings.CutPrefix(line, "+++ b/"); ok {
				got = append(got, strings.TrimSpace(name))
			}
		}
		same(t, fmt.Sprint("the files, with all = ", all), got, want)
	}
}
