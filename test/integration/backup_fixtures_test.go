package integration

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// backupIn runs a backup command with no -n, and with no cloud to ask for credentials.
func (w *world) backupIn(kubeconfig string, env []string, stdin string, args ...string) result {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), 2*patience)
	defer cancel()
	cmd := command(ctx, kubeconfig, "kubectl-grove", append([]string{"backup"}, args...)...)
	cmd.Env = append(append(cmd.Env, "AWS_EC2_METADATA_DISABLED=true"), env...)
	return w.execute(cmd, stdin)
}

func (w *world) backup(args ...string) result {
	w.Helper()
	return w.backupIn(w.Kubeconfig, nil, "", args...)
}

// backupSaved saves the test's namespace, and returns the file.
func (w *world) backupSaved(args ...string) string {
	w.Helper()
	file := filepath.Join(w.TempDir(), "backup.tar.gz")
	w.succeeded(w.backup(append([]string{"create", file, "-n", w.ns, "--no-encrypt"}, args...)...))
	return file
}

// backupSays runs a command that must exit with the code, and print the words on either stream.
func (w *world) backupSays(code int, args []string, words ...string) result {
	w.Helper()
	r := w.backup(args...)
	if r.code != code {
		w.Fatalf("backup %q: want exit %d, got %s", args, code, r)
	}
	w.must(contains(r.stdout+r.stderr, words...))
	return r
}

// backupHolds checks all that a backup holds, as KIND/NAME without groups, in order.
func (w *world) backupHolds(file, wanted string) {
	w.Helper()
	var got []string
	for line := range strings.Lines(w.succeeded(w.backup("get", file, "--objects", "--no-headers")).stdout) {
		cells := strings.Fields(strings.ReplaceAll(line, w.ns, "NS"))
		kind, _, _ := strings.Cut(cells[1], ".")
		got = append(got, kind+"/"+cells[2])
	}
	w.must(same("the backup's objects", got, strings.Fields(wanted)))
}

// backupApply applies manifests, in which NS stands for the test's namespace.
func (w *world) backupApply(manifests string, flags ...string) {
	w.Helper()
	w.succeeded(w.kubectl("---\n"+strings.ReplaceAll(manifests, "NS", w.ns), append([]string{"apply", "-f", "-"}, flags...)...))
}

func (w *world) backupField(ref, path string) string {
	w.Helper()
	return w.succeeded(w.kubectl("", "get", ref, "-o", "jsonpath={"+path+"}")).stdout
}

func (w *world) backupConfigMaps(count int) {
	w.Helper()
	for i := range count {
		w.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("c-%03d", i)}, Data: map[string]string{"key": "value"}})
	}
}

// backupKey returns an identity's file and its recipient.
func (w *world) backupKey() (file, recipient string) {
	w.Helper()
	identity, err := age.GenerateX25519Identity()
	w.must(err)
	file = filepath.Join(w.TempDir(), "key.txt")
	w.must(os.WriteFile(file, []byte(identity.String()+"\n"), 0o600))
	return file, identity.Recipient().String()
}

// backupProxy returns a kubeconfig for the sandbox, through a handler that may answer first.
func (w *world) backupProxy(intercept func(rw http.ResponseWriter, r *http.Request, sandbox http.Handler)) string {
	w.Helper()
	target, err := url.Parse(w.Config.Host)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) { rw.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(w.Config)
	w.must(err)
	return mockAPIServer(w.T, func(rw http.ResponseWriter, r *http.Request) { intercept(rw, r, proxy) })
}

func backupRefuse(rw http.ResponseWriter, code int, reason metav1.StatusReason) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(code)
	fmt.Fprintf(rw, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":"refused by the test"}`, code, reason)
}

// backupFiles lists a folder, hidden files included.
func (w *world) backupFiles(dir string) []string {
	w.Helper()
	entries, err := os.ReadDir(dir)
	w.must(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
