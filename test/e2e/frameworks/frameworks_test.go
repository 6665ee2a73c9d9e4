//go:build e2e && linux

// Package frameworks trains with the real TensorFlow and PyTorch. A sandbox makes the
// pods, and each then runs as one process with that pod's command and environment.
package frameworks

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/test/sandbox"
)

const repoRoot = "../../.."

func TestFrameworksTrain(t *testing.T) {
	if _, err := exec.LookPath("ip"); err != nil || os.Geteuid() != 0 {
		t.Skip("a network namespace for each pod needs root, and ip from iproute2")
	}
	c := startCluster(t)
	for _, tc := range []struct {
		name, packages string
		job            func(*testing.T) api.Job
		processes      int
	}{
		{"tensorflow", "tensorflow-cpu=2.19", func(t *testing.T) api.Job { return example(t, "train-tensorflow.yaml", &api.TFJob{}) }, 3},
		{"torchrun", "pytorch-cpu numpy", func(t *testing.T) api.Job { return example(t, "train-pytorch.yaml", &api.PyTorchJob{}) }, 6},
		{"torchrun_elastic", "pytorch-cpu numpy", elastic, 2},
		{"pytorch_script", "pytorch-cpu numpy", plainScript, 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			job := tc.job(t)
			job.SetName(strings.ReplaceAll(tc.name, "_", "-"))
			for kind, spec := range job.ReplicaSpecs() {
				spec.Template.Annotations = map[string]string{"sandbox.grove.io/status": "manual"}
				job.ReplicaSpecs()[kind] = spec
			}
			manifest, err := yaml.Marshal(job)
			must(t, err)
			c.grove(t, string(manifest), "job", "create", "-f", "-")
			c.grove(t, "", "job", "wait", job.GetName(), "--for=scheduled", "--timeout=2m")

			var pods corev1.PodList
			var services corev1.ServiceList
			ours := client.MatchingLabels(job.Framework().PodLabels(job.GetName()))
			must(t, c.List(t.Context(), &pods, ours))
			must(t, c.List(t.Context(), &services, ours))
			output := runPods(t, c, pods.Items, services.Items, condaPrefix(t, tc.packages))
			checkAgreement(t, output, tc.processes)
			t.Log(c.grove(t, "", "job", "wait", job.GetName(), "--timeout=2m"))
		})
	}
}

func example[J api.Job](t *testing.T, file string, job J) J {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(repoRoot, "examples", file))
	must(t, err)
	must(t, yaml.Unmarshal(data, job))
	return job
}

// elastic is the example without a master: its two workers meet at the first.
func elastic(t *testing.T) api.Job {
	job, two := example(t, "train-pytorch.yaml", &api.PyTorchJob{}), int32(2)
	delete(job.Spec.PyTorchReplicaSpecs, api.Master)
	job.Spec.NprocPerNode, job.Spec.ElasticPolicy = "1", &api.ElasticPolicy{MinReplicas: &two, MaxReplicas: &two, RdzvID: "fit"}
	return job
}

// plainScript is the example without torchrun, so that it goes by RANK and WORLD_SIZE.
func plainScript(t *testing.T) api.Job {
	job := example(t, "train-pytorch.yaml", &api.PyTorchJob{})
	job.Spec.NprocPerNode = ""
	for _, spec := range job.Spec.PyTorchReplicaSpecs {
		spec.Template.Spec.Containers[0].Command = []string{"python", "-c"}
	}
	return job
}

// checkAgreement wants each rank once, and from all the same sum of ranks and the same, right, weights.
func checkAgreement(t *testing.T, output string, processes int) {
	t.Helper()
	results := regexp.MustCompile(`rank=(\d+) (world=(\d+) sum=(\d+) slope=(\S+) offset=([-\d.]+))`).FindAllStringSubmatch(output, -1)
	if len(results) != processes {
		t.Fatalf("got %d results, want %d, in:\n%s", len(results), processes, output)
	}
	near := func(text string, wanted float64) bool {
		got, err := strconv.ParseFloat(text, 64)
		return err == nil && math.Abs(got-wanted) < 0.01
	}
	first := results[0]
	if !near(first[3], float64(processes)) || !near(first[4], float64(processes*(processes-1)/2)) || !near(first[5], 3) || !near(first[6], 1) {
		t.Errorf("got %s from %d processes that fit y = 3x + 1", first[2], processes)
	}
	for rank := range processes {
		if !slices.ContainsFunc(results, func(r []string) bool { return r[1] == strconv.Itoa(rank) && r[2] == first[2] }) {
			t.Errorf("rank %d did not report %s:\n%s", rank, first[2], output)
		}
	}
	t.Logf("all %d processes report %s", processes, first[2])
}

type cluster struct {
	client.Client
	kubeconfig string
}

func startCluster(t *testing.T) cluster {
	box, err := sandbox.Start(t.Context(), "--nodes", "2")
	must(t, err)
	t.Cleanup(func() { must(t, box.Stop()) })
	config, err := clientcmd.BuildConfigFromFlags("", box.Kubeconfig)
	must(t, err)
	c := cluster{kubeconfig: box.Kubeconfig}
	c.Client, err = client.New(config, client.Options{})
	must(t, err)
	c.grove(t, "", "install", "--no-agent")
	return c
}

func (c cluster) grove(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(repoRoot, "bin", "kubectl-grove"), args...)
	cmd.Env, cmd.Stdin = []string{"KUBECONFIG=" + c.kubeconfig, "HOME=" + t.TempDir()}, strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl grove %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// condaPrefix installs packages from conda-forge once, beside the rest of what the end-to-end suite keeps.
func condaPrefix(t *testing.T, packages string) string {
	t.Helper()
	cache := os.Getenv("GROVE_CACHE")
	if cache == "" {
		user, err := os.UserCacheDir()
		must(t, err)
		cache = filepath.Join(user, "grove")
	}
	prefix, err := filepath.Abs(filepath.Join(cache, "e2e", strings.NewReplacer(" ", "-", "=", "-").Replace(packages)))
	must(t, err)
	// A prefix cannot be moved, so a file says that it is complete.
	complete := filepath.Join(prefix, "complete")
	if _, err := os.Stat(complete); err != nil {
		t.Logf("installing %s into %s; this happens once", packages, prefix)
		must(t, os.RemoveAll(prefix))
		must(t, run(t.Context(), "micromamba", append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, strings.Fields(packages)...)...))
		must(t, os.WriteFile(complete, nil, 0o600))
	}
	return prefix
}

func run(ctx context.Context, program string, args ...string) error {
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
