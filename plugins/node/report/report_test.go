package report

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/plugins/node/api"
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
