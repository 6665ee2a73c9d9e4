package status

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	cliquesapi "github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/test/harness"
)

const (
	benchNamespace = "default"
	starts         = 5
	idleFor        = time.Minute
)

// scaled is a tenth of a size under -short, which only shows that the benchmark works.
func scaled(size int) int {
	if testing.Short() {
		return size / 10
	}
	return size
}

// BenchmarkTenThousandPods runs the built plugin on a pseudo-terminal of 160x48, against 1,280 nodes,
// one job of 5,000 pods, fifty of 100, and one that waits. Run it with -benchtime 1x.
func BenchmarkTenThousandPods(b *testing.B) {
	bin, err := harness.Build(b.Context())
	must(b, err)
	c, err := startCluster(b.Context(), "--blocks", strconv.Itoa(scaled(10)), "--racks", "16", "--nodes", "8")
	must(b, err)
	b.Cleanup(func() { must(b, c.Stop()) })
	populate(b, c)
	measure(b, filepath.Join(string(bin), "kubectl-grove"), c)
}

func measure(b *testing.B, binary string, c *cluster) {
	loaded, used := fmt.Sprintf(`52 jobs · %d GPUs`, scaled(10_000)), fmt.Sprintf(`%d/%d`, scaled(10_000), scaled(10_240))
	rows := scaled(5000) + 3
	warm := launch(b, binary, c)
	warm.see(loaded, fmt.Sprintf(`all .*%d/%[1]d`, scaled(5000)), `not Starting`)
	warm.stop()

	var firstScreens, work []time.Duration
	for range starts {
		began := time.Now()
		p := launch(b, binary, c)
		p.see(loaded)
		firstScreens = append(firstScreens, time.Since(began))
		work = append(work, p.cpu())
		p.stop()
	}
	report(b, "start", firstScreens)
	// The plugin's CPU time says something even on a busy machine.
	report(b, "start-cpu", work)

	p := launch(b, binary, c)
	p.see(loaded)
	b.ReportMetric(p.idleCPU(), "idle-%cpu")
	b.ReportMetric(p.memory(), "jobs-MiB")

	var (
		keys    []time.Duration
		keysCPU time.Duration
	)
	timed := func(key string, patterns ...string) {
		before, began := p.cpu(), time.Now()
		p.press(key, patterns...)
		keys, keysCPU = append(keys, time.Since(began)), keysCPU+p.cpu()-before
		if took := keys[len(keys)-1]; took > 50*time.Millisecond {
			b.Logf("key %d, %q, took %v", len(keys), key, took.Round(time.Millisecond))
		}
	}
	for at := 2; at <= 30; at++ {
		timed("j", fmt.Sprintf(` %d of 52`, at))
	}
	p.press("gj\r", `Jobs › all`, `─ Events`)
	timed("j", `› └ replica`)
	timed("j", `› .*podclique/all`)
	timed(" ", fmt.Sprintf(`3 of %d`, rows))
	for at := 4; at <= 50; at++ {
		timed("j", fmt.Sprintf(` %d of %d`, at, rows))
	}
	timed("G", fmt.Sprintf(`%d of %[1]d`, rows))
	timed("/", `keep the filter`)
	for _, letter := range []string{"c", "o", "p", "y", "-", "4"} {
		timed(letter, `^ /\S*`+letter+` .*found`)
	}
	p.press("\r", `esc clear`)
	for _, tab := range []struct{ key, name, shows string }{{"2", "map", used}, {"3", "queue", `big-0`}} {
		began := time.Now()
		p.press(tab.key, tab.shows)
		b.ReportMetric(float64(time.Since(began).Milliseconds()), "first-"+tab.name+"-ms")
	}
	for range 5 {
		timed("1", `Jobs › all`)
		timed("2", used)
		timed("3", `big-0`)
	}
	report(b, "key", keys)
	b.ReportMetric(float64(keysCPU.Milliseconds())/float64(len(keys)), "key-cpu-mean-ms")
	b.ReportMetric(p.memory(), "all-tabs-MiB")
	b.ReportMetric(0, "ns/op")
}

func report(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2].Milliseconds()), name+"-median-ms")
	b.ReportMetric(float64(times[len(times)-1].Milliseconds()), name+"-worst-ms")
}

// populate has the reconciler make one pod of each job, and copies that, bound already. Reconciling them all would take four times the writes.
func populate(b *testing.B, c *cluster) {
	ctx := b.Context()
	var nodes corev1.NodeList
	must(b, c.Client.List(ctx, &nodes))
	names, sizes := []string{"all"}, map[string]int{"all": scaled(5000)}
	for i := range 50 {
		name := fmt.Sprintf("team-%02d", i)
		names, sizes[name] = append(names, name), scaled(100)
	}
	var manifests string
	for _, name := range names {
		manifests += "---\n" + c.grove(b, "job create %s --image %s --gpus 1 --dry-run=client -o yaml", name, image)
	}
	file := filepath.Join(b.TempDir(), "jobs.yaml")
	must(b, os.WriteFile(file, []byte(manifests), 0o600))
	c.grove(b, "job create --wait -f %s", file)
	c.grove(b, "topology create default --detect")

	held := map[string]int{}
	for _, name := range names {
		held[c.pods(b, benchNamespace, name)[0].Spec.NodeName]++
	}
	var copies []*corev1.Pod
	next := nodes.Items
	for _, name := range names {
		first := c.pods(b, benchNamespace, name)[0]
		clique, gang := &cliquesapi.PodClique{}, &gangapi.PodGang{}
		must(b, c.Client.Get(ctx, client.ObjectKey{Namespace: benchNamespace, Name: name + "-0-worker"}, clique))
		must(b, c.Client.Get(ctx, client.ObjectKey{Namespace: benchNamespace, Name: name + "-0"}, gang))
		for index := 1; index < sizes[name]; index++ {
			for held[next[0].Name] >= 8 {
				next = next[1:]
			}
			held[next[0].Name]++
			pod := &corev1.Pod{Spec: *first.Spec.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
				Namespace: benchNamespace, Name: fmt.Sprintf("%s-copy-%d", clique.Name, index), OwnerReferences: first.OwnerReferences,
				Annotations: first.Annotations, Labels: kube.Merge(first.Labels, map[string]string{cliquesapi.LabelPodIndex: strconv.Itoa(index)}),
			}}
			pod.Spec.Hostname, pod.Spec.NodeName = fmt.Sprintf("%s-%d", clique.Name, index), next[0].Name
			copies = append(copies, pod)
			gang.Spec.PodGroups[0].PodReferences = append(gang.Spec.PodGroups[0].PodReferences, gangapi.NamespacedName{Namespace: benchNamespace, Name: pod.Name})
		}
		clique.Spec.Replicas = int32(sizes[name])
		must(b, c.Client.Update(ctx, clique))
		must(b, c.Client.Update(ctx, gang))
	}
	must(b, kube.Each(copies, func(pod *corev1.Pod) error { return c.Client.Create(ctx, pod) }))
	must(b, wait.PollUntilContextTimeout(ctx, 2*time.Second, 20*time.Minute, true, func(ctx context.Context) (bool, error) {
		var pending corev1.PodList
		err := c.Client.List(ctx, &pending, client.MatchingFields{"status.phase": "Pending"})
		return len(pending.Items) == 0, err
	}))
	c.grove(b, "job create big --image %s --pods 64 --gpus 8", image)
}

// process is the plugin on a pseudo-terminal.
type process struct {
	*terminal
	tty  *os.File
	proc procfs.Proc
	stop func()
}

func launch(tb testing.TB, binary string, c *cluster, flags ...string) *process {
	const width, height = 160, 48
	cmd := exec.CommandContext(tb.Context(), binary, append([]string{"status"}, flags...)...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "TERM=xterm-256color"}
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: width, Rows: height})
	must(tb, err)
	p := &process{terminal: newTerminal(tb, width, height, tty), tty: tty, stop: sync.OnceFunc(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		_ = tty.Close()
	})}
	tb.Cleanup(p.stop)
	go func() { _, _ = io.Copy(p.terminal, tty) }()
	p.proc, err = procfs.NewProc(cmd.Process.Pid)
	must(tb, err)
	return p
}

func (p *process) press(keys string, patterns ...string) {
	p.tb.Helper()
	_, err := p.tty.WriteString(keys)
	must(p.tb, err)
	p.see(patterns...)
}

func (p *process) stat() procfs.ProcStat {
	stat, err := p.proc.Stat()
	must(p.tb, err)
	return stat
}

// idleCPU is in percent of one core.
func (p *process) idleCPU() float64 {
	before := p.cpu()
	time.Sleep(idleFor)
	return 100 * float64(p.cpu()-before) / float64(idleFor)
}

func (p *process) cpu() time.Duration {
	return time.Duration(p.stat().CPUTime() * float64(time.Second))
}

func (p *process) memory() float64 { return float64(p.stat().ResidentMemory()) / (1 << 20) }
