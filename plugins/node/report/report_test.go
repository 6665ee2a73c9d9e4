package report

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/faults"
	"github.com/kubectl-grove/grove/plugins/node/host"
	"github.com/kubectl-grove/grove/plugins/node/nodetest"
	"github.com/kubectl-grove/grove/plugins/node/state"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

func TestAFailedWriteIsTriedAgainEverMoreSlowly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, due := time.Now(), watcher.NewSignal()
		var tries []time.Duration
		go whenDue(t.Context(), clock.RealClock{}, due, 10*time.Second, func(context.Context) error {
			if tries = append(tries, time.Since(start)); len(tries) == 6 || len(tries) == 8 {
				return nil
			}
			return errors.New("too many requests")
		})
		for range 2 {
			due.Send()
			time.Sleep(time.Hour)
		}
		synctest.Wait()
		if got, want := fmt.Sprint(tries), "[0s 10s 30s 1m10s 2m10s 3m10s 1h0m0s 1h0m10s]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestTimely(t *testing.T) {
	last := time.Unix(0, 0)
	for name, tc := range map[string]struct {
		began, ended time.Duration
		want         bool
	}{
		"on time":                    {time.Second, 1001 * time.Millisecond, true},
		"on the heels of a late one": {30 * time.Millisecond, 30 * time.Millisecond, false},
		"held up":                    {time.Second, 1300 * time.Millisecond, false},
		"always slow, and so rarer":  {6 * time.Second, 6300 * time.Millisecond, true},
	} {
		if got := timely(last, last.Add(tc.began), last.Add(tc.ended)); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestApplicationTargets(t *testing.T) {
	applications := []api.HostApplication{
		{Name: "a"}, {Name: "a", QoS: api.BE}, {Name: "b", CgroupPath: &api.CgroupPath{ParentDir: "a"}}, {Name: "../c"}, {QoS: api.BE},
	}
	all, refused := applicationTargets(state.Snapshot{HostApplications: applications})
	if len(all) != 1 || all[0].dir != "a" || len(refused) != 4 {
		t.Errorf("got %+v, and refused %v", all, refused)
	}
	applications = nil
	for i := range 1000 {
		applications = append(applications, api.HostApplication{Name: fmt.Sprint(i)})
	}
	if all, refused = applicationTargets(state.Snapshot{HostApplications: applications}); len(all) != maxHostApplications || len(refused) != 1 {
		t.Errorf("got %d, and refused %v", len(all), refused)
	}
}

func TestOverlappingCgroupsCountOnce(t *testing.T) {
	for dirs, want := range map[string]string{
		"a a/b/c a/b ab":                     "a ab",
		"kubepods/app kubepods/pod1":         "kubepods/app kubepods/pod1",
		"kubepods kubepods/pod1":             "kubepods",
		"kubepods/pod1/main kubepods/pod1 b": "kubepods/pod1 b",
		"kubepods/pod1 kubepods/pod1":        "kubepods/pod1",
	} {
		var all []target
		for dir := range strings.FieldsSeq(dirs) {
			all = append(all, target{dir: dir})
		}
		markNested(all)
		var counted []string
		for _, t := range all {
			if !t.entry.Nested {
				counted = append(counted, t.dir)
			}
		}
		if got := strings.Join(counted, " "); got != want {
			t.Errorf("of %s, it counts %s", dirs, got)
		}
	}
}

func TestAMistypedApplicationIsLoggedOnceAndIsNoFault(t *testing.T) {
	files := nodetest.NewFiles(t, 2)
	files.Hardware(nodetest.Hardware{Sockets: 1, NUMAPerSocket: 1, CoresPerNUMA: 1, Threads: 1})
	tree, err := cgroup.Open(files.Path(nodetest.CgroupDir))
	if err != nil {
		t.Fatal(err)
	}
	defer tree.Close()
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	o := state.Options{Cluster: watcher.Cluster{Faults: faults.New(log), Log: log}, Host: host.Host{FS: os.DirFS(files.Root)}, Cgroups: tree}
	r := &Metric{options: o, informer: state.New(o)}
	all, _ := applicationTargets(state.Snapshot{HostApplications: []api.HostApplication{{Name: "shhd"}}})
	for range 3 {
		r.measure(t.Context(), host.Reading{}, all)
	}
	if strings.Count(logged.String(), "shhd/cpu.stat") != 1 || len(o.Faults.Standing()) > 0 {
		t.Errorf("the faults are %q, and the log:\n%s", o.Faults.Standing(), &logged)
	}
}
