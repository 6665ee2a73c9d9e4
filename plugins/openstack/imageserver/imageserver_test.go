package imageserver

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ulikunitz/xz"
)

const imagePath = "/images/os.qcow2/compressed-os.qcow2"

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newImage() []byte {
	image := make([]byte, 60_000)
	must(rand.Read(image))
	return append([]byte(qcow2Magic), image...)
}

func pack(image []byte, wrap func(io.Writer) io.WriteCloser) []byte {
	var packed bytes.Buffer
	w := wrap(&packed)
	must(w.Write(image))
	check(w.Close())
	return packed.Bytes()
}

// origin serves a file. Each of its first answers breaks off after as many bytes as cuts says.
type origin struct {
	mu     sync.Mutex
	file   []byte
	cuts   []int
	ranges []string
	// next replaces the file after the first answer.
	next []byte
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ranges = append(o.ranges, r.Header.Get("Range"))
	whole := httptest.NewRecorder()
	whole.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(o.file)))
	http.ServeContent(whole, r, "", time.Time{}, bytes.NewReader(o.file))
	for key, values := range whole.Header() {
		w.Header()[key] = values
	}
	body := whole.Body.Bytes()
	if len(o.cuts) > 0 {
		body, o.cuts = body[:o.cuts[0]], o.cuts[1:]
	}
	if o.next != nil {
		o.file = o.next
	}
	w.WriteHeader(whole.Code)
	_, _ = w.Write(body)
}

func newFetch(t *testing.T, handler http.Handler, file string) *Fetch {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &Fetch{URL: server.URL + "/" + file + "?token=hunter2", Dir: t.TempDir(), Client: must(NewClient("")), Log: slog.New(slog.DiscardHandler)}
}

// serve returns a way to get from a server of the folder.
func serve(t *testing.T, dir string) func(path, span string) (int, []byte) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { check((&Server{Dir: dir, Log: slog.New(slog.DiscardHandler)}).Run(ctx, listener)) })
	t.Cleanup(func() { stop(); running.Wait() })
	return func(path, span string) (int, []byte) {
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+path, nil))
		request.Header.Set("Range", span)
		response, err := http.DefaultClient.Do(request)
		check(err)
		defer func() { check(response.Body.Close()) }()
		return response.StatusCode, must(io.ReadAll(response.Body))
	}
}

func expectServed(t *testing.T, f *Fetch, image []byte) {
	t.Helper()
	if err := f.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	get := serve(t, f.Dir)
	for _, tc := range []struct {
		path, span string
		status     int
		want       []byte
	}{
		{imagePath, "", http.StatusOK, image},
		{latestPath, "bytes=100-199", http.StatusPartialContent, image[100:200]},
		{imagePath + ".md5sum", "", http.StatusOK, fmt.Appendf(nil, "%x", md5.Sum(image))},
		{"/images/os.qcow2/", "", http.StatusNotFound, nil},
		{"/images/%2e%2e/fetched", "", http.StatusNotFound, nil},
	} {
		if status, got := get(tc.path, tc.span); status != tc.status || (tc.want != nil && !bytes.Equal(got, tc.want)) {
			t.Errorf("%s: got status %d and %d bytes, want %d and %d", tc.path, status, len(got), tc.status, len(tc.want))
		}
	}
}

func expectFailure(t *testing.T, f *Fetch, words string) {
	t.Helper()
	err := f.Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hunter2") || sizeOf(f.Dir+imagePath) > 0 {
		t.Errorf("got %v and %d bytes to serve, want %q, no credential and nothing to serve", err, sizeOf(f.Dir+imagePath), words)
	}
}

func TestADownloadIsResumedCheckedAndUnpacked(t *testing.T) {
	image := newImage()
	for name, file := range map[string][]byte{
		"os.qcow2":    image,
		"os.qcow2.gz": pack(image, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		"os.qcow2.xz": pack(image, func(w io.Writer) io.WriteCloser { return must(xz.NewWriter(w)) }),
	} {
		t.Run(name, func(t *testing.T) {
			// More breaks than attempts are allowed, since each gets further.
			o := &origin{file: file, cuts: []int{1, 1, 1, 1, 1, 995}}
			f := newFetch(t, o, name)
			f.Checksum = fmt.Sprintf("sha256:%X", sha256.Sum256(file))
			expectServed(t, f, image)
			check(f.Run(t.Context()))
			if want := []string{"", "bytes=1-", "bytes=2-", "bytes=3-", "bytes=4-", "bytes=5-", "bytes=1000-"}; !slices.Equal(o.ranges, want) {
				t.Errorf("asked for %q, want %q", o.ranges, want)
			}
			if name != "os.qcow2" {
				expectFailure(t, newFetch(t, &origin{file: file[:len(file)-50]}, name), "unpack")
			}
		})
	}
}

func TestANewProcessGoesOn(t *testing.T) {
	o := &origin{file: newImage(), cuts: []int{500, 0, 0, 0, 0}}
	f := newFetch(t, o, "os.qcow2")
	expectFailure(t, f, "in 5 attempts")
	expectServed(t, f, o.file)
	if last := o.ranges[len(o.ranges)-1]; last != "bytes=500-" {
		t.Errorf("asked for %q at last", last)
	}
}

func TestAFileThatChangesIsNotSpliced(t *testing.T) {
	o := &origin{file: newImage(), next: newImage(), cuts: []int{500}}
	expectServed(t, newFetch(t, o, "os.qcow2"), o.next)
}

func TestAServerThatIgnoresIfRangeIsNotTrusted(t *testing.T) {
	o := &origin{file: newImage(), next: newImage(), cuts: []int{500}}
	heedless := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("If-Range")
		o.ServeHTTP(w, r)
	})
	expectServed(t, newFetch(t, heedless, "os.qcow2"), o.next)
}

func TestWhatIsWrongIsNotServed(t *testing.T) {
	expectFailure(t, newFetch(t, http.NotFoundHandler(), "os.qcow2"), "404")
	expectFailure(t, newFetch(t, &origin{file: []byte("<html>log in</html>")}, "os.qcow2"), "not a qcow2 image")
	expectFailure(t, newFetch(t, &origin{file: newImage()}, "os.iso"), "qcow2.xz")
	f := newFetch(t, &origin{file: newImage()}, "os.qcow2")
	f.Checksum = "md5:" + strings.Repeat("0", 32)
	expectFailure(t, f, "digest is")
	f.Checksum = "sha1:00"
	expectFailure(t, f, "want md5, sha256 or sha512")
}

func TestTLSIsVerified(t *testing.T) {
	o := &origin{file: newImage()}
	f := newFetch(t, o, "os.qcow2")
	mux := http.NewServeMux()
	mux.Handle("/os.qcow2", o)
	mux.Handle("/moved/", http.RedirectHandler("/os.qcow2", http.StatusFound))
	mux.Handle("/plain/", http.RedirectHandler(f.URL, http.StatusFound))
	secure := httptest.NewUnstartedServer(mux)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	f.URL = secure.URL + "/moved/os.qcow2"
	expectFailure(t, f, "caConfigMap")

	authorities := t.TempDir()
	check(os.WriteFile(authorities+"/ca.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	f.Client, f.URL = must(NewClient(authorities)), secure.URL+"/plain/os.qcow2"
	expectFailure(t, f, "from https to http")
	f.URL = secure.URL + "/moved/os.qcow2"
	expectServed(t, f, o.file)
}

func TestARealImageArrivesIntact(t *testing.T) {
	for _, program := range []string{"qemu-img", "xz", "gzip"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not on the PATH, so no real image is tried", program)
		}
	}
	dir := t.TempDir()
	run := func(program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
	check(os.WriteFile(dir+"/disk.raw", slices.Concat(make([]byte, 3<<20), newImage()[:512*100], make([]byte, 5<<20)), 0o600))
	run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", "disk.raw", "os.qcow2")
	run("xz", "--keep", "--block-size=65536", "os.qcow2")
	run("gzip", "--keep", "os.qcow2")
	for _, name := range []string{"os.qcow2", "os.qcow2.gz", "os.qcow2.xz"} {
		f := newFetch(t, &origin{file: must(os.ReadFile(filepath.Join(dir, name))), cuts: []int{4000}}, name)
		expectServed(t, f, must(os.ReadFile(dir+"/os.qcow2")))
		_, served := serve(t, f.Dir)(imagePath, "")
		check(os.WriteFile(dir+"/served.qcow2", served, 0o600))
		run("qemu-img", "check", "served.qcow2")
		run("qemu-img", "compare", "-f", "raw", "-F", "qcow2", "disk.raw", "served.qcow2")
	}
}
