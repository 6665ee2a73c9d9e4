package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// readTar returns the regular files, and fails if any entry is open to the image's user.
func readTar(t *testing.T, r io.Reader) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if header.Uid != 0 || header.Mode&0o022 != 0 {
			t.Errorf("%s has owner %d and mode %o; only root may write", header.Name, header.Uid, header.Mode)
		}
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			check(t, err)
		}
	}
}

// readArchive returns the archive's one entry, as containerd would find it.
func readArchive(t *testing.T, path string) (v1.Descriptor, v1.ImageIndex) {
	t.Helper()
	archive, err := os.ReadFile(path)
	check(t, err)
	dir := t.TempDir()
	for name, content := range readTar(t, bytes.NewReader(archive)) {
		writeFile(t, filepath.Join(dir, name), string(content))
	}
	top, err := layout.ImageIndexFromPath(dir)
	check(t, err)
	check(t, validate.Index(top))
	list, err := top.IndexManifest()
	check(t, err)
	if len(list.Manifests) != 1 {
		t.Fatalf("the archive has %d entries, want 1", len(list.Manifests))
	}
	index, err := top.ImageIndex(list.Manifests[0].Digest)
	check(t, err)
	return list.Manifests[0], index
}

func imagesByPlatform(t *testing.T, index v1.ImageIndex) map[string]v1.Image {
	t.Helper()
	list, err := index.IndexManifest()
	check(t, err)
	images := map[string]v1.Image{}
	for _, entry := range list.Manifests {
		images[entry.Platform.String()], err = index.Image(entry.Digest)
		check(t, err)
	}
	return images
}

func TestArchiveHoldsAnImageForEachPlatform(t *testing.T) {
	output, license := filepath.Join(t.TempDir(), "dist", "image.tar"), filepath.Join(t.TempDir(), "LICENSE")
	writeFile(t, license, "terms")
	digest := build(t, "-source", writeProgram(t), "-name=hello:v1", "-output", output, "-license", license,
		"-ldflags=-X main.release=stamped-v1", "-label=version=v1", "-label=revision=")

	entry, index := readArchive(t, output)
	if entry.Digest.String() != digest {
		t.Errorf("the archive holds %s, but %s was printed", entry.Digest, digest)
	}
	if got := entry.Annotations["io.containerd.image.name"]; !strings.HasSuffix(got, "/library/hello:v1") {
		t.Errorf("containerd would name the image %q, under which no kubelet looks for it", got)
	}
	images := imagesByPlatform(t, index)
	for platform, machine := range map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64} {
		t.Run(platform, func(t *testing.T) {
			if images[platform] == nil {
				t.Fatal("no such image")
			}
			checkConfig(t, images[platform], platform)
			files := readTar(t, mutate.Extract(images[platform]))
			checkBaseFiles(t, files)
			checkProgram(t, files["hello"], machine)
		})
	}
}

func checkConfig(t *testing.T, image v1.Image, platform string) {
	t.Helper()
	file, err := image.ConfigFile()
	check(t, err)
	if got := file.Platform().String(); got != platform {
		t.Errorf("the configuration is for %s", got)
	}
	c := file.Config
	if c.User != "65532:65532" || !slices.Equal(c.Entrypoint, []string{"/hello"}) || !maps.Equal(c.Labels, map[string]string{"version": "v1"}) {
		t.Errorf("got user %q, entrypoint %q and labels %q", c.User, c.Entrypoint, c.Labels)
	}
}

func checkBaseFiles(t *testing.T, files map[string][]byte) {
	t.Helper()
	const roots = "etc/ssl/certs/ca-certificates.crt"
	if got, want := slices.Sorted(maps.Keys(files)), []string{"LICENSE", "etc/group", "etc/passwd", roots, "hello"}; !slices.Equal(got, want) {
		t.Errorf("got files %q, want %q", got, want)
	}
	if count := bytes.Count(files[roots], []byte("BEGIN CERTIFICATE")); count < 50 || !x509.NewCertPool().AppendCertsFromPEM(files[roots]) {
		t.Errorf("%s holds %d certificates, or none that can be read", roots, count)
	}
	if string(files["LICENSE"]) != "terms" || !bytes.Contains(files["etc/passwd"], []byte(":65532:65532:")) {
		t.Errorf("got license %q and users %q", files["LICENSE"], files["etc/passwd"])
	}
}

func checkProgram(t *testing.T, binary []byte, machine elf.Machine) {
	t.Helper()
	program, err := elf.NewFile(bytes.NewReader(binary))
	check(t, err)
	if program.Machine != machine || program.Section(".interp") != nil {
		t.Errorf("the program is for %s, or is not static", program.Machine)
	}
	if !bytes.Contains(binary, []byte("stamped-v1")) {
		t.Error("the linker flags had no effect")
	}
}

func TestDockerLoadsTheFirstPlatform(t *testing.T) {
	output := filepath.Join(t.TempDir(), "image.tar")
	build(t, "-source", writeProgram(t), "-name=hello:v1", "-output", output, "-platforms=linux/arm64 linux/amd64")
	tag, err := name.NewTag("hello:v1")
	check(t, err)
	image, err := tarball.ImageFromPath(output, &tag)
	check(t, err)
	check(t, validate.Image(image))
	config, err := image.ConfigFile()
	check(t, err)
	if config.Architecture != "arm64" {
		t.Errorf("got %s, want arm64", config.Architecture)
	}
}

func TestBuildsInTwoFoldersGiveTheSameBytes(t *testing.T) {
	var archives [2][]byte
	for i, tuning := range []string{"v1", "v3"} {
		t.Setenv("GOAMD64", tuning)
		output := filepath.Join(t.TempDir(), "image.tar")
		build(t, "-source", writeProgram(t), "-name=hello:v1", "-output", output)
		var err error
		archives[i], err = os.ReadFile(output)
		check(t, err)
	}
	if !bytes.Equal(archives[0], archives[1]) {
		t.Error("the archives differ")
	}
}

func TestPlatformsAndDateCanBeChosen(t *testing.T) {
	t.Setenv("SOURCE_DATE_EPOCH", "1700000000")
	output := filepath.Join(t.TempDir(), "image.tar")
	build(t, "-source", writeProgram(t), "-name=hello:v1", "-output", output, "-platforms=linux/amd64")
	_, index := readArchive(t, output)
	images := imagesByPlatform(t, index)
	if len(images) != 1 || images["linux/amd64"] == nil {
		t.Fatalf("got %q, want linux/amd64 alone", slices.Collect(maps.Keys(images)))
	}
	config, err := images["linux/amd64"].ConfigFile()
	check(t, err)
	if config.Created.Unix() != 1700000000 {
		t.Errorf("the image is dated %s", config.Created)
	}
}

func TestFurtherProgramsGoBesideTheEntrypoint(t *testing.T) {
	output, helper := filepath.Join(t.TempDir(), "image.tar"), filepath.Join(t.TempDir(), "hello-wait")
	check(t, os.Rename(writeProgram(t), helper))
	build(t, "-source", writeProgram(t), "-beside", helper, "-name=hello:v1", "-output", output,
		"-platforms=linux/amd64", "-ldflags=-X main.release=stamped-v1", "-label=version=v1")
	_, index := readArchive(t, output)
	image := imagesByPlatform(t, index)["linux/amd64"]
	checkConfig(t, image, "linux/amd64")
	checkProgram(t, readTar(t, mutate.Extract(image))["hello-wait"], elf.EM_X86_64)
}
