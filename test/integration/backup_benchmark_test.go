package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
	"github.com/kubectl-grove/grove/plugins/backup/object"
)

// backupBench times commands against the suite's sandbox. Run it with -benchtime 1x.
type backupBench struct {
	*testing.B
	dir string
}

func (b backupBench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// measure returns a command's seconds and peak memory in MiB. The peak is polled,
// because what wait reports includes the memory of the process that forked.
func (b backupBench) measure(cmd *exec.Cmd) (seconds, peak float64) {
	b.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	began, done := time.Now(), make(chan error)
	b.must(cmd.Start())
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			if err != nil {
				b.Fatalf("%s: %v\n%s", cmd, err, &stderr)
			}
			return time.Since(began).Seconds(), peak
		case <-time.After(20 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may just have ended
			var kib float64
			_, rest, _ := strings.Cut(string(status), "VmHWM:")
			if _, err := fmt.Sscan(rest, &kib); err == nil {
				peak = kib / 1024
			}
		}
	}
}

func (b backupBench) grove(args ...string) (seconds, peak float64) {
	b.Helper()
	return b.measure(command(b.Context(), suite.cluster.Kubeconfig, "kubectl-grove", append([]string{"backup"}, args...)...))
}

func (b backupBench) kubectl(args ...string) float64 {
	b.Helper()
	seconds, _ := b.measure(exec.CommandContext(b.Context(), suite.cluster.Kubectl, append([]string{"--kubeconfig", suite.cluster.Kubeconfig, "--cache-dir", b.dir}, args...)...))
	return seconds
}

// objects makes ConfigMaps and Secrets, by turns, with 500 bytes of data each.
func (b backupBench) objects(namespace string, count int, emit func(object.Item) error) {
	kinds := []*object.Type{
		{Version: "v1", Resource: "configmaps", Kind: "ConfigMap", Namespaced: true}, {Version: "v1", Resource: "secrets", Kind: "Secret", Namespaced: true},
	}
	for i := range count {
		item, err := object.Decode(kinds[i%2], fmt.Appendf(nil, `{"metadata":{"namespace":%q,"name":"object-%06d","uid":"%036[2]d","labels":{"app":"bench"}},"data":{"key":"%0500[2]d"}}`, namespace, i))
		b.must(err)
		b.must(emit(item))
	}
}

func BenchmarkBackupSpeed(tb *testing.B) {
	b := backupBench{tb, tb.TempDir()}
	for run := 0; b.Loop(); run++ {
		namespace := fmt.Sprint("speed-", run)
		manifests, file := filepath.Join(b.dir, namespace+".json"), filepath.Join(b.dir, namespace+".tar.gz")
		var text bytes.Buffer
		b.objects(namespace, 10_000, func(item object.Item) error {
			item.SetUID("")
			return json.NewEncoder(&text).Encode(item.Object)
		})
		b.must(os.WriteFile(manifests, text.Bytes(), 0o600))
		b.kubectl("create", "namespace", namespace)

		create := b.kubectl("create", "-f", manifests)
		get := b.kubectl("get", "configmaps,secrets", "-n", namespace, "-o", "yaml")
		backup, _ := b.grove("create", file, "--no-encrypt", "-n", namespace, "--kinds", "configmaps,secrets")
		restore, _ := b.grove("restore", file, "--yes", "--map-namespace", namespace+":"+namespace+"-copy")
		b.ReportMetric(get, "s-kubectl-get")
		b.ReportMetric(backup, "s-backup")
		b.ReportMetric(create, "s-kubectl-create")
		b.ReportMetric(restore, "s-restore")
		b.ReportMetric(create/restore, "restore-speedup")
	}
}

func BenchmarkBackupMemory(tb *testing.B) {
	b := backupBench{tb, tb.TempDir()}
	for run := 0; b.Loop(); run++ {
		namespace := fmt.Sprint("memory-", run)
		seed, file := filepath.Join(b.dir, namespace+"-seed.tar.gz"), filepath.Join(b.dir, namespace+".tar.gz")
		var packed bytes.Buffer
		writer, err := archive.NewWriter(&packed, archive.Header{}, nil)
		b.must(err)
		b.objects(namespace, 100_000, writer.Add)
		_, err = writer.Close(nil)
		b.must(err)
		b.must(os.WriteFile(seed, packed.Bytes(), 0o600))

		for _, args := range [][]string{{"restore", seed, "--yes"}, {"create", file, "--no-encrypt", "-n", namespace}, {"verify", file}, {"diff", file}} {
			seconds, peak := b.grove(args...)
			b.ReportMetric(peak, "MiB-"+args[0])
			b.ReportMetric(seconds, "s-"+args[0])
		}
	}
}
