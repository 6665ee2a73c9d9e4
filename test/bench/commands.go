//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
	"github.com/kubectl-grove/grove/test/harness"
)

// input is what the commands work on.
type input struct {
	// name is that of its namespace and of its queue.
	name                                        string
	gangs, waiting, queues, configMaps, backups int
}

// call is a command line, in which NAME stands for the input's name and DIR for its folder, and a text that it must print.
type call struct{ line, shows string }

// calls are made in this order in each round, which leaves everything as it was.
func calls() []call {
	return []call{
		{"--help", "Usage"},
		{"version", "v1."},
		{"check", "agent"},
		{"__complete job why -n NAME se", "set"},
		{"job list -n NAME", "Running"},
		{"job get set -n NAME", "pod/set-0-worker"},
		{"job why waiting-0 -n NAME", "quota"},
		{"job create one -n NAME --image " + image + " --pods 8 --gpus 1 --dry-run=server", "one"},
		{"job create one -n NAME --image " + image + " --pods 8 --gpus 1", "created"},
		{"job delete one -n NAME --yes", "deleted"},
		{"status -n NAME --tab queue", "waiting-0"},
		{"topology get", "b1-r1"},
		{"queue list", "NAME"},
		{"queue get NAME -n NAME", "waiting-"},
		{"queue set NAME --gpus 3", "configured"},
		{"queue set NAME --gpus 2", "configured"},
		{"queue usage -A", ""},
		{"backup create DIR/all.tar.gz -n NAME --no-encrypt --overwrite", ""},
		{"backup verify DIR/all.tar.gz", ""},
		{"backup diff DIR/all.tar.gz", ""},
		{"backup list DIR/with-receipts", "Complete"},
		{"backup list DIR/without-receipts", "Complete"},
		// The second time, their receipts are in the user's cache.
		{"backup list DIR/without-receipts", "Complete"},
		{"backup restore DIR/all.tar.gz --kinds configmaps --map-namespace NAME:NAME-ROUND --yes", "created"},
	}
}

// timing is one call in each round.
type timing struct{ wall, cpu []time.Duration }

func (t timing) String() string { return short(median(t.wall)) + ", CPU " + short(median(t.cpu)) }

// commands times what users call on a nearly empty cluster, and again on a full one.
func (b *bench) commands(ctx context.Context, c *cluster) error {
	// The first deletion after an install waits up to 30 s, until the garbage collector has discovered the kinds.
	for _, line := range []string{"topology create default --detect", "job create first --image " + image + " --wait", "job delete first --yes"} {
		if _, err := c.grove(ctx, strings.Fields(line)...); err != nil {
			return err
		}
	}
	small, err := b.timeCalls(ctx, c, input{"small", 1, 1, 1, 10, 1})
	if err != nil {
		return err
	}
	large, err := b.timeCalls(ctx, c, input{"large", 250 / b.shrink, 500 / b.shrink, 20 / b.shrink, 2000 / b.shrink, 100 / b.shrink})
	if err != nil {
		return err
	}
	for i, call := range calls() {
		work := strings.NewReplacer(" -n NAME", "", " --image "+image, "", " --map-namespace NAME:NAME-ROUND", "", "DIR/", "").Replace(call.line)
		b.add(figure{row: "commands", work: work, measured: large[i].String(), baseline: "small: " + small[i].String()})
	}
	return nil
}

func (b *bench) timeCalls(ctx context.Context, c *cluster, in input) ([]timing, error) {
	dir := filepath.Join(c.Dir, "backups-"+in.name)
	if err := errors.Join(os.Mkdir(dir, 0o700), b.addInput(ctx, c, in, dir)); err != nil {
		return nil, err
	}
	timings := make([]timing, len(calls()))
	for round := range b.rounds {
		if err := c.calm(ctx); err != nil {
			return nil, err
		}
		for i, call := range calls() {
			args := strings.Fields(call.line)
			for at, arg := range args {
				args[at] = strings.NewReplacer("NAME", in.name, "DIR", dir, "ROUND", fmt.Sprint(round)).Replace(arg)
			}
			cmd, began := c.bin.Command(ctx, c.Kubeconfig, "kubectl-grove", args...), time.Now()
			cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+filepath.Join(dir, fmt.Sprint("cache-", round)))
			printed, err := cmd.CombinedOutput()
			// These two report a finding by their exit code, such as an agent whose pod is only simulated.
			finding := (args[0] == "check" || slices.Contains(args, "diff")) && cmd.ProcessState.ExitCode() == 1
			if err != nil && !finding || !strings.Contains(string(printed), call.shows) {
				return nil, errors.Join(err, fmt.Errorf("%s was to print %q:\n%s", cmd, call.shows, printed))
			}
			t := &timings[i]
			t.wall, t.cpu = append(t.wall, time.Since(began)), append(t.cpu, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		}
	}
	return timings, nil
}

// addInput returns once the set runs, and the labelled Jobs wait for the quota that another holds. As many Jobs are not Grove's.
func (b *bench) addInput(ctx context.Context, c *cluster, in input, dir string) error {
	const podsEach = 4
	if _, err := b.launch(ctx, c, groveAgent(), newSet(in.name, "set", in.gangs, podsEach, 1), in.gangs*podsEach); err != nil {
		return err
	}
	for i := range in.queues {
		name := strings.TrimSuffix(fmt.Sprint(in.name, "-", i), "-0")
		if _, err := c.grove(ctx, "queue", "create", name, "--gpus=2", "--borrow=0", "--namespaces", in.name); err != nil {
			return err
		}
	}
	holder := newJob(in.name, "holder", 2, 1)
	holder.Labels, holder.Spec.Suspend = map[string]string{queueapi.LabelQueue: in.name}, ptr.To(true)
	if err := c.Create(ctx, holder); err != nil {
		return err
	}
	if _, err := c.grove(ctx, "job", "wait", holder.Name, "-n", in.name, "--for=ready"); err != nil {
		return err
	}
	var objects []client.Object
	for i := range in.waiting {
		waiting, other := newJob(in.name, fmt.Sprint("waiting-", i), 2, 1), newJob(in.name, fmt.Sprint("other-", i), 2, 1)
		waiting.Labels, waiting.Spec.Suspend, other.Spec.Suspend = map[string]string{queueapi.LabelQueue: in.name}, ptr.To(true), ptr.To(true)
		objects = append(objects, waiting, other)
	}
	for i := range in.configMaps {
		objects = append(objects, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: in.name, Name: fmt.Sprint("settings-", i)}, Data: map[string]string{"text": strings.Repeat(fmt.Sprintf("%4d ", i), 100)},
		})
	}
	if err := kube.Each(objects, func(obj client.Object) error { return c.Create(ctx, obj) }); err != nil {
		return err
	}
	if err := eventually(ctx, "the Jobs to wait", func(ctx context.Context) (bool, error) {
		var gangs gangapi.PodGangList
		err := errors.Join(c.calm(ctx), c.List(ctx, &gangs, client.InNamespace(in.name)))
		return len(kube.Filter(kube.Pointers(gangs.Items), func(g *gangapi.PodGang) bool { return g.Status.Waiting() != nil })) == in.waiting, err
	}); err != nil {
		return err
	}
	return c.addBackups(ctx, in, dir)
}

// addBackups fills two folders with the same backups. A first listing must unpack those that have no receipt.
func (c *cluster) addBackups(ctx context.Context, in input, dir string) error {
	with, without := filepath.Join(dir, "with-receipts"), filepath.Join(dir, "without-receipts")
	if _, err := c.grove(ctx, "backup", "create", with+"/", "-n", in.name, "--no-encrypt"); err != nil {
		return err
	}
	made, err := filepath.Glob(filepath.Join(with, "*.tar.gz"))
	if err := errors.Join(err, harness.Want("backups", len(made), 1), os.Mkdir(without, 0o700)); err != nil {
		return err
	}
	for i := 0; i < in.backups && err == nil; i++ {
		name := fmt.Sprintf("copy-%d.tar.gz", i)
		err = errors.Join(
			os.Link(made[0], filepath.Join(without, name)),
			os.Link(made[0], filepath.Join(with, name)), os.Link(made[0]+".receipt", filepath.Join(with, name+".receipt")))
	}
	return errors.Join(err, os.Remove(made[0]), os.Remove(made[0]+".receipt"))
}
