package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// buildIndex makes one image for each platform, over a base layer that they share.
func buildIndex(ctx context.Context, o options, progress io.Writer) (v1.ImageIndex, error) {
	base, err := newLayer(baseFiles(o.license), o.created)
	if err != nil {
		return nil, err
	}
	var images []mutate.IndexAddendum
	for _, architecture := range o.architectures {
		var programs []file
		for _, source := range append([]string{o.source}, o.beside...) {
			binary, err := compile(ctx, o, source, architecture, progress)
			if err != nil {
				return nil, err
			}
			programs = append(programs, file{filepath.Base(source), 0o755, binary})
		}
		program, err := newLayer(programs, o.created)
		if err != nil {
			return nil, err
		}
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		image, err := newImage(o, platform, base, program)
		if err != nil {
			return nil, err
		}
		images = append(images, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return mutate.AppendManifests(mutate.IndexMediaType(empty.Index, types.OCIImageIndex), images...), nil
}

func newImage(o options, platform v1.Platform, layers ...v1.Layer) (v1.Image, error) {
	created := v1.Time{Time: o.created}
	scratch := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(scratch, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Created:      created,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{o.entrypoint()}, User: user, WorkingDir: "/", Labels: o.labels},
	})
	if err != nil {
		return nil, err
	}
	var additions []mutate.Addendum
	for _, layer := range layers {
		additions = append(additions, mutate.Addendum{Layer: layer, History: v1.History{Created: created}})
	}
	return mutate.Append(image, additions...)
}

// newLayer compresses once; left to the library, every read of the layer would do it again.
func newLayer(files []file, modified time.Time) (v1.Layer, error) {
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	if err := errors.Join(writeTar(zip, files, modified), zip.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}
