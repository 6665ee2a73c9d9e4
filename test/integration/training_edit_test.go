package integration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

func TestTrainingEdits(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	j := trainee{w, w.torchJob(nil, "")}
	j.job.SetNamespace(w.ns)
	create := func(image string, workers, gpus int) result {
		return w.grove("job", "create", "j", "--framework=pytorch", "--gang-restart=false", "--node-selector="+labelWorld+"="+w.ns,
			"--image=registry.example/"+image, fmt.Sprint("--workers=", workers), fmt.Sprint("--gpus=", gpus))
	}
	runs := func(count int, image string) []*corev1.Pod {
		w.Helper()
		j.startPods(count)
		pods := slices.Collect(maps.Values(j.children()))
		for _, pod := range pods {
			main := pod.Spec.Containers[0]
			w.must(errors.Join(
				want("the image of "+pod.Name, main.Image, "registry.example/"+image),
				contains(fmt.Sprint(variables(main)), fmt.Sprint("WORLD_SIZE=", count)),
			))
		}
		return pods
	}

	// A job that has not started takes the edit at once.
	create("a", 3, 16)
	w.gangWaits("j", gangapi.ReasonNeverFits)
	w.must(omits(create("a", 2, 1).stderr, "job restart", "nvidia.com/gpu"))
	pods := runs(2, "a")
	j.counts(0, 0)

	// One that runs keeps its pods, and says so.
	w.must(contains(create("b", 2, 1).stderr, "warning", "kubectl grove job restart j"))
	j.caughtUp()
	runs(2, "a")
	notes := w.grove("job", "get", "j").stderr
	w.must(errors.Join(
		contains(w.grove("job", "why", "j").stdout, "is Running", "Outdated pods", "kubectl grove job restart j"),
		contains(notes, "kubectl grove job restart j"), omits(notes, "why pods are not running"),
	))

	// The loss of one pod then replaces all.
	w.must(w.Client.Delete(w.Context(), pods[0]))
	j.replaces(pods...)
	pods = runs(2, "b")
	j.counts(0, 1)
	w.must(contains(w.grove("job", "why", "j").stdout, "Nothing is waiting"))

	// So does a new size, which every rank must know.
	w.must(contains(w.grove("job", "scale", "j", "--replicas=2").stderr, "all pods are replaced"))
	j.replaces(pods...)
	runs(3, "b")
	j.counts(0, 1)
	j.is(training.Running)
}

func TestDryRunGivesEachGPUToOneJob(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	set, job := newSet("j", w.clique("w", 5, 5, 1)), w.torchJob(replicaSizes{training.Master: 1, training.Worker: 4}, "")
	preview := w.succeeded(w.runAs(w.Kubeconfig, w.toYAML(set, job), "job", "create", "-f", "-", "--dry-run=server")).stdout
	w.must(contains(preview, "5 of 10 pods would get a node now", "needs 5 nvidia.com/gpu, and 3 are free"))

	// The two share a name, and are still two jobs.
	w.create(set, job)
	w.must(omits(w.grove("reconcile", "pytorchjob/j").stdout, "podclique"))
	w.must(want("pods of the training job", len(trainee{w, job}.children()), 5))
	w.addNodes(1)
	w.create(w.wholeNodes("big", 2))
	w.converges("both are in the way of a third", func() error {
		return contains(w.grove("job", "why", "big").stdout, "/j (PodCliqueSet, 5 pods)", "/j (PyTorchJob, 5 pods)")
	})
	w.eventually("the map shows only the one that is named", func() error {
		return contains(w.grove("status", "pytorchjob/j", "--tab", "topology").stderr, "j has 5 pods in")
	})
}
