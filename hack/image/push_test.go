package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// startRegistry serves on loopback to one user, and logs that user in with the given password.
func startRegistry(t *testing.T, password string) (host string) {
	t.Helper()
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "tester" || given != "right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		store.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()

	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "config.json"), fmt.Sprintf(`{"auths": {%q: {"username": "tester", "password": %q}}}`, host, password))
	t.Setenv("DOCKER_CONFIG", dir)
	return host
}

func TestPushUsesDockersCredentials(t *testing.T) {
	image := startRegistry(t, "right") + "/team/hello:v1"
	digest := build(t, "-source", writeProgram(t), "-name", image, "-push")

	tag, err := name.NewTag(image)
	check(t, err)
	index, err := remote.Index(tag, remote.WithAuth(&authn.Basic{Username: "tester", Password: "right"}))
	check(t, err)
	check(t, validate.Index(index))
	if got, err := index.Digest(); err != nil || got.String() != digest {
		t.Errorf("the registry holds %s (%v), but %s was printed", got, err, digest)
	}
	if images := imagesByPlatform(t, index); images["linux/amd64"] == nil || images["linux/arm64"] == nil {
		t.Errorf("a platform is missing from %v", images)
	}
}

func TestRefusedPushSaysHowToLogIn(t *testing.T) {
	args := []string{"-source", writeProgram(t), "-name", startRegistry(t, "wrong") + "/hello:v1", "-push", "-platforms=linux/amd64"}
	if err := run(t.Context(), args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), "docker login") {
		t.Errorf("got %v, want advice to log in", err)
	}
}

func TestPushNeedsMoreThanABareName(t *testing.T) {
	_, err := parseOptions([]string{"-source=.", "-name=hello:v1", "-push"}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "names no registry") {
		t.Errorf("got %v, want a refusal", err)
	}
}
