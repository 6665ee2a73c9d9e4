package usage

import (
	"fmt"
	"math"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/host"
)

func at(seconds int) time.Time { return time.Unix(int64(seconds), 0) }

func text(u api.Usage) string {
	if u.Resources == nil {
		return "none"
	}
	return fmt.Sprintf("%dm %d", u.Resources.Cpu().MilliValue(), u.Resources.Memory().Value())
}

func check(t *testing.T, what string, got api.Usage, want string) {
	t.Helper()
	if text(got) != want {
		t.Errorf("%s: got %s, want %s", what, text(got), want)
	}
}

// steady is the reading of something that has always used some millicores.
func steady(seconds int, milliCPU, memory int64) host.Reading {
	return host.Reading{CPU: time.Duration(int64(seconds)*milliCPU) * time.Millisecond, Memory: memory, MemoryWithCache: 2 * memory}
}

func pod(name string, r host.Reading) Measured {
	return Measured{Subject: Subject{UID: types.UID(name), Namespace: "ns", Name: name}, Reading: r, QoS: api.LS, Priority: api.Prod}
}

func TestTheSystemIsWhatIsLeft(t *testing.T) {
	r, c := NewRecorder(at(0)), api.Collection{AverageOver: time.Minute}
	for s := 0; s <= 60; s += 10 {
		r.AddNode(at(s), steady(s, 4000, 1000), c)
		round := Round{Node: steady(s, 4000, 1000), NUMA: map[int]host.Reading{1: steady(s, 3000, 600)}, Subjects: []Measured{
			pod("b", steady(s, 2000, 300)), pod("a", steady(s, 500, 100)), {Subject: Subject{Name: "sshd"}, Reading: steady(s, 250, 50)},
			{Subject: Subject{Name: "within-sshd"}, Reading: steady(s, 200, 40), Nested: true},
		}}
		if s == 60 {
			round.Subjects = append(round.Subjects, pod("new", steady(s, 9000, 0)))
		}
		r.AddRound(at(s), round, c)
	}
	status := r.Status(at(60), c)
	if len(status.Pods) != 2 || status.Pods[0].Name != "a" || status.Pods[0].QoS != api.LS || len(status.HostApplications) != 2 || status.Node.NUMA[0].ID != 1 {
		t.Fatalf("got %+v", status)
	}
	check(t, "node", status.Node.Total, "4000m 1000")
	check(t, "system", status.Node.System, "1250m 550")
	check(t, "NUMA", status.Node.NUMA[0].Total, "3000m 600")
	check(t, "pod", status.Pods[1].Usage, "2000m 300")
	check(t, "application", status.HostApplications[0].Usage, "250m 50")
	check(t, "nested application", status.HostApplications[1].Usage, "200m 40")
	c.PageCache = true
	check(t, "system with cache", r.Status(at(60), c).Node.System, "1250m 1100")

	r.AddRound(at(200), Round{Node: steady(200, 4000, 1000), Subjects: []Measured{pod("b", steady(200, 9000, 5000))}}, c)
	r.AddNode(at(200), steady(200, 4000, 1000), c)
	status = r.Status(at(200), c)
	check(t, "system below zero", status.Node.System, "0m 0")
	if len(status.Pods) != 1 || len(r.subjects) != 1 || len(r.node.samples) != 1 {
		t.Errorf("kept %d pods, %d series and %d samples", len(status.Pods), len(r.subjects), len(r.node.samples))
	}
}

func TestPercentiles(t *testing.T) {
	r := NewRecorder(at(0))
	c := api.Collection{AverageOver: 10 * time.Second, Windows: []time.Duration{100 * time.Second, 200 * time.Second, 202 * time.Second}}
	if status := r.Status(at(0), c); status.Node != nil {
		t.Errorf("without samples: %+v", status.Node)
	}
	// In its nth second the node uses 101-n cores, and n bytes.
	var used time.Duration
	for n := range 101 {
		used += time.Duration(101-n) * time.Second
		r.AddNode(at(n), host.Reading{CPU: used, Memory: int64(n)}, c)
	}
	node := r.Status(at(100), c).Node
	check(t, "the last ten seconds", node.Total, "5500m 96")
	for _, window := range node.AggregatedTotal[:2] {
		for statistic, want := range map[api.Statistic]string{api.Average: "50500m 51", api.P50: "50000m 50", api.P90: "90000m 90", api.P95: "95000m 95", api.P99: "99000m 99"} {
			check(t, fmt.Sprint(statistic, " of ", window.Duration), window.Usage[statistic], want)
		}
	}
	if last := node.AggregatedTotal[2]; last.Usage != nil || last.Duration.Seconds() != 202 {
		t.Errorf("samples span less than half of %+v", last)
	}
}

func TestACounterThatStartsAgainOrWraps(t *testing.T) {
	for name, counters := range map[string][]time.Duration{
		"starts again": {time.Hour, time.Hour + 10*time.Second, 0, 10 * time.Second},
		"wraps":        {math.MaxInt64, math.MinInt64 + 10*time.Second - 1},
	} {
		var s series
		for i, used := range counters {
			s.record(time.Duration(i)*10*time.Second, host.Reading{CPU: used}, time.Hour)
		}
		check(t, name, average(s.samples, false), "1000m 0")
	}
}

func TestACPUThatComesOnlineIsNoSpike(t *testing.T) {
	var s series
	for i, r := range []host.Reading{{SumOf: "0"}, {CPU: time.Second, SumOf: "0"}, {CPU: time.Hour, SumOf: "0-1"}, {CPU: time.Hour + 2*time.Second, SumOf: "0-1"}} {
		s.record(time.Duration(i)*time.Second, r, time.Hour)
	}
	check(t, "average", average(s.samples, false), "1500m 0")
}

func TestAPodOutlastsAShortAbsence(t *testing.T) {
	r, c := NewRecorder(at(0)), api.Collection{AverageOver: time.Minute}
	r.AddRound(at(0), Round{Subjects: []Measured{pod("a", steady(0, 500, 8))}}, c)
	r.AddRound(at(10), Round{}, c)
	r.AddRound(at(20), Round{Subjects: []Measured{pod("a", steady(20, 500, 8))}}, c)
	if pods := r.Status(at(20), c).Pods; len(pods) != 1 || text(pods[0].Usage) != "500m 8" {
		t.Errorf("got %+v", pods)
	}
}

func TestTheAverageIsTheCountersHoweverItIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			s         series
			now, used time.Duration
		)
		s.record(0, host.Reading{}, time.Hour)
		for range rapid.IntRange(1, 40).Draw(t, "readings") {
			now += time.Duration(rapid.IntRange(1, 60_000).Draw(t, "gap")) * time.Millisecond
			used += time.Duration(rapid.IntRange(0, 600_000).Draw(t, "used")) * time.Millisecond
			s.record(now, host.Reading{CPU: used}, time.Hour)
		}
		usage := statistics(s.samples, false)
		milli := func(statistic api.Statistic) int64 { cpu := usage[statistic].Resources["cpu"]; return cpu.MilliValue() }
		if want := 1000 * used.Seconds() / now.Seconds(); math.Abs(float64(milli(api.Average))-want) > 1 {
			t.Fatalf("got %d, want %f", milli(api.Average), want)
		}
		if milli(api.P50) > milli(api.P90) || milli(api.P90) > milli(api.P95) || milli(api.P95) > milli(api.P99) {
			t.Fatalf("out of order: %v", usage)
		}
	})
}
