// Package imageserver is the body of a ProvisionServer's pod: it fetches one image, and serves it.
package imageserver

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ulikunitz/xz"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// MaxBytes bounds an image, packed or not, lest a wrong URL fill a node's disk.
const MaxBytes int64 = 128 << 30

const (
	latestPath      = "/images/rhel-latest.qcow2"
	validatorSuffix = ".validator"
	qcow2Magic      = "QFI\xfb"
)

var errTooLarge = fmt.Errorf("%w: it is larger than 128 GiB", errFinal)

// Fetch puts an image in a folder, in the layout that Server serves.
type Fetch struct {
	URL, Dir string
	// Checksum is of the file as downloaded, as in sha256:HEX. It may be empty.
	Checksum string
	Client   *http.Client
	// Pause, times the square of the number of failures, separates two attempts.
	Pause time.Duration
	Log   *slog.Logger
}

// Run may be killed and run again: it goes on where it was, and nothing can be served before it is whole.
func (f *Fetch) Run(ctx context.Context) error {
	name, err := api.ImageName(f.URL)
	if err != nil {
		return fmt.Errorf("the image's URL %w", err)
	}
	digest, want, err := parseChecksum(f.Checksum)
	if err != nil {
		return err
	}
	// Work files are named after the request, so that none is taken for part of another image.
	work := filepath.Join(f.Dir, fmt.Sprintf("fetch-%.8x", sha256.Sum256([]byte(f.URL+"\n"+f.Checksum))))
	image, done := filepath.Join(f.Dir, api.ImagePath(name)), filepath.Join(f.Dir, "fetched")
	if last, _ := os.ReadFile(done); string(last) == filepath.Base(work) && sizeOf(image) > 0 {
		return nil
	}
	if err := errors.Join(os.RemoveAll(done), os.MkdirAll(filepath.Dir(image), 0o755)); err != nil {
		return err
	}
	f.Log.InfoContext(ctx, "downloading", "image", name)
	if err := f.download(ctx, work); err != nil {
		return err
	}
	// A file that is whole and yet wrong is not worth resuming.
	sum, err := f.unpack(ctx, work, digest, want)
	if err == nil {
		err = publish(f.Dir, work+".image", image, sum)
	}
	if ctx.Err() == nil {
		err = errors.Join(err, os.RemoveAll(work), os.RemoveAll(work+validatorSuffix), os.RemoveAll(work+".image"))
	}
	if err != nil {
		return err
	}
	f.Log.InfoContext(ctx, "the image is ready", "image", name, "bytes", sizeOf(image), "md5", sum)
	return os.WriteFile(done, []byte(filepath.Base(work)), 0o600)
}

// parseChecksum returns no digest for no checksum.
func parseChecksum(checksum string) (digest hash.Hash, want []byte, err error) {
	if checksum == "" {
		return nil, nil, nil
	}
	algorithm, text, _ := strings.Cut(checksum, ":")
	newDigest := map[string]func() hash.Hash{"md5": md5.New, "sha256": sha256.New, "sha512": sha512.New}[algorithm]
	if want, err = hex.DecodeString(text); err != nil || newDigest == nil || len(want) != newDigest().Size() {
		return nil, nil, fmt.Errorf("checksum %q: want md5, sha256 or sha512, a colon, and the digest in hexadecimal", checksum)
	}
	return newDigest(), want, nil
}

// unpack checks the download, leaves the image beside it, and returns the image's MD5.
func (f *Fetch) unpack(ctx context.Context, work string, digest hash.Hash, want []byte) (string, error) {
	file, err := os.Open(work)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // it is only read
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	if digest != nil {
		if _, err := io.Copy(digest, io.NewSectionReader(file, 0, sizeOf(work))); err != nil {
			return "", err
		}
		if got := digest.Sum(nil); !bytes.Equal(got, want) {
			return "", fmt.Errorf("the download's digest is %x, not %x; check baseImageUrl and baseImageChecksum", got, want)
		}
	}

	source, packed := io.Reader(bufio.NewReaderSize(file, 1<<20)), true
	switch address, _ := url.Parse(f.URL); filepath.Ext(address.Path) {
	case ".gz":
		source, err = gzip.NewReader(source)
	case ".xz":
		source, err = xz.NewReader(source)
	default:
		packed = false
	}
	if err != nil {
		return "", fmt.Errorf("unpack the image: %w", err)
	}
	image := bufio.NewReaderSize(io.LimitReader(source, MaxBytes+1), 1<<20)
	if magic, _ := image.Peek(len(qcow2Magic)); string(magic) != qcow2Magic {
		return "", errors.New("the download is not a qcow2 image; check baseImageUrl")
	}
	sum := md5.New() // Metal3's choice
	if err := os.RemoveAll(work + ".image"); err != nil {
		return "", err
	}
	if packed {
		err = appendTo(work+".image", io.TeeReader(image, sum))
	} else if _, err = io.Copy(sum, image); err == nil {
		err = os.Rename(work, work+".image")
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("unpack the image: %w", err)
	case sizeOf(work+".image") > MaxBytes:
		return "", errTooLarge
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func publish(dir, from, image, sum string) error {
	if err := errors.Join(os.Chmod(from, 0o644), os.WriteFile(image+api.ChecksumSuffix, []byte(sum), 0o644)); err != nil {
		return err
	}
	if err := os.Rename(from, image); err != nil {
		return err
	}
	link := filepath.Join(dir, latestPath)
	// An image of that very name has a folder where the link would be.
	if link == filepath.Dir(image) {
		return nil
	}
	target := filepath.Join(filepath.Base(filepath.Dir(image)), filepath.Base(image))
	for _, suffix := range []string{"", api.ChecksumSuffix} {
		if err := errors.Join(os.RemoveAll(link+suffix), os.Symlink(target+suffix, link+suffix)); err != nil {
			return err
		}
	}
	return nil
}
