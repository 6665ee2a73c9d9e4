package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

type file struct {
	name    string
	mode    fs.FileMode
	content []byte
}

func (f file) checksum() string { return fmt.Sprintf("%x", sha256.Sum256(f.content)) }

// pack archives regular files only, with no folder around them: krew refuses links, and installs all that it finds.
func pack(p platform, o options, files []file) (file, error) {
	write, extension := writeTarball, "tar.gz"
	if p.OS == "windows" {
		write, extension = writeZip, "zip"
	}
	var packed bytes.Buffer
	err := write(&packed, files, o.modified)
	// Some servers read a plus sign in a path as a space.
	name := fmt.Sprintf("kubectl-grove_%s_%s_%s.%s", strings.ReplaceAll(o.version, "+", "_"), p.OS, p.Arch, extension)
	return file{name, 0o644, packed.Bytes()}, err
}

func writeTarball(w io.Writer, files []file, modified time.Time) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, f := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: f.name, Mode: int64(f.mode), Size: int64(len(f.content)), ModTime: modified}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func writeZip(w io.Writer, files []file, modified time.Time) error {
	archive := zip.NewWriter(w)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: modified}
		header.SetMode(f.mode)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := entry.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
