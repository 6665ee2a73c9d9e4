package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeArchive writes an OCI layout, which containerd reads, together with the
// manifest.json that Docker's classic image store reads.
func writeArchive(output string, name imageName, index v1.ImageIndex) error {
	files, err := layoutFiles(name, index)
	if err != nil {
		return err
	}
	manifest, err := dockerManifest(name, index)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := writeTar(&archive, append(files, file{"manifest.json", 0o644, manifest}), time.Unix(0, 0)); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(output), 0o755), os.WriteFile(output, archive.Bytes(), 0o644)); err != nil {
		return fmt.Errorf("write the archive: %w", err)
	}
	return nil
}

func layoutFiles(name imageName, index v1.ImageIndex) ([]file, error) {
	dir, err := os.MkdirTemp("", "grove-image-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := layout.Write(dir, empty.Index)
	if err != nil {
		return nil, err
	}
	if err := store.AppendIndex(index, layout.WithAnnotations(map[string]string{
		// containerd takes this as it stands, and a kubelet asks for the name spelled out.
		"io.containerd.image.name":          name.String(),
		"org.opencontainers.image.ref.name": name.Tag(),
	})); err != nil {
		return nil, err
	}

	var files []file
	root := os.DirFS(dir)
	err = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, name == ".":
		case entry.IsDir():
			files = append(files, file{name + "/", 0o755, nil})
		default:
			var content []byte
			content, err = fs.ReadFile(root, name)
			files = append(files, file{name, 0o644, content})
		}
		return err
	})
	return files, err
}

// dockerManifest lists the first platform only: in the classic store a tag names one image.
func dockerManifest(name imageName, index v1.ImageIndex) ([]byte, error) {
	list, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	image, err := index.Image(list.Manifests[0].Digest)
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	entry := tarball.Descriptor{Config: blobPath(manifest.Config), RepoTags: []string{name.short()}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blobPath(layer))
	}
	return json.Marshal(tarball.Manifest{entry})
}

func blobPath(blob v1.Descriptor) string {
	return path.Join("blobs", blob.Digest.Algorithm, blob.Digest.Hex)
}
