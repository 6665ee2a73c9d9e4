// Package gittest serves a repository of the real git over SSH, on loopback, for tests.
package gittest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// Server has one repository, which starts out empty.
type Server struct {
	t testing.TB
	// Dir is the bare repository.
	Dir string
	// Secret is the data of a git Secret that leads to it.
	Secret task.Files
}

// NewKey returns a key, and its private half as a file.
func NewKey(t testing.TB) (ssh.Signer, []byte) {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return signer, pem.EncodeToMemory(block)
}

// Start serves until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	s := &Server{t: t, Dir: filepath.Join(t.TempDir(), "playbooks.git")}
	must(t, os.Mkdir(s.Dir, 0o700))
	s.Git("init", "--quiet", "--bare")
	s.Git("config", "receive.fsckObjects", "true")
	s.Git("config", "receive.autogc", "false")

	user, identity := NewKey(t)
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	// Like a real server, it has a key that clients prefer to the one on record.
	host, _ := NewKey(t)
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	preferred, err := ssh.NewSignerFromKey(private)
	must(t, err)
	config.AddHostKey(host)
	config.AddHostKey(preferred)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn, config)
		}
	}()
	address := listener.Addr().String()
	s.Secret = task.Files{
		task.KeyGitURL: []byte("ssh://git@" + address + s.Dir), task.KeyGitIdentity: identity,
		task.KeyGitKnownHosts: []byte(knownhosts.Line([]string{address}, host.PublicKey())),
	}
	return s
}

// Git runs git in the repository, and returns its output without the last line break.
func (s *Server) Git(args ...string) string {
	s.t.Helper()
	output, err := git(append([]string{"-C", s.Dir, "-c", "user.name=test", "-c", "user.email=test@example.test"}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("git %s: %v\n%s", args, err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func git(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

func serve(conn net.Conn, config *ssh.ServerConfig) {
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var call struct{ Command string }
			runs := request.Type == "exec" && ssh.Unmarshal(request.Payload, &call) == nil
			if _ = request.Reply(runs, nil); runs {
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{run(channel, call.Command)}))
				_ = channel.Close()
			}
		}
	}
}

func run(channel ssh.Channel, command string) (code uint32) {
	service, dir, _ := strings.Cut(command, " ")
	if service != "git-upload-pack" && service != "git-receive-pack" {
		return 127
	}
	cmd := git(strings.TrimPrefix(service, "git-"), strings.Trim(dir, "'"))
	cmd.Stdout, cmd.Stderr = channel, channel.Stderr()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 1
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	if cmd.Run() != nil {
		return 1
	}
	return 0
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
