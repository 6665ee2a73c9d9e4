//go:build unix

// Package differential checks admission against the real kube-scheduler, on seeded random clusters. See docs/contributing/differential.md.
package differential

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/test/harness"
)

//nolint:gochecknoglobals // flags
var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 36, "how many seeds to try, counting up")
	patience  = flag.Duration("patience", admission.BindTimeout, "how long the scheduler may refuse a pinned pod")
)

const (
	// A new control plane costs less than emptying one.
	seedsPerCluster = 200
	atOnce          = 40
)

func TestAgainstScheduler(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a control plane")
	}
	ctrllog.SetLogger(logr.Discard())
	counts := &tally{counts: map[string]map[outcome]int{}}
	for first, end := *firstSeed, *firstSeed+*seeds; first < end; first += seedsPerCluster {
		t.Run(fmt.Sprint("from seed ", first), func(t *testing.T) {
			cluster := startControlPlane(t)
			var trials errgroup.Group
			trials.SetLimit(atOnce)
			if first == *firstSeed {
				trials.Go(func() error { t.Run("doctored", cluster.testDoctored); return nil })
				trials.Go(func() error { t.Run("minDomains", cluster.testPinUnderMinDomains); return nil })
			}
			for seed := first; seed < min(first+seedsPerCluster, end); seed++ {
				trials.Go(func() error {
					s := generate(seed, cluster.recent)
					result, err := (&trial{scenario: s, controlPlane: cluster, patience: *patience}).run(t.Context())
					if err != nil {
						result = failed
						t.Errorf("seed %d: %v\n%sTo try it again: make differential SEED=%[1]d SEEDS=1 KUBERNETES=%[4]s", seed, err, s, cluster.release)
					}
					counts.add(s.rules, result)
					return nil
				})
			}
			must(t, trials.Wait())
		})
	}
	t.Log(counts)
	// Scenarios that all fit, or that never do, would test only one half.
	if all := counts.counts[everyRule]; *seeds >= 30 && min(all[bound], all[noPlacement]) < int(*seeds/10) {
		t.Errorf("the scenarios are one-sided: %v", all)
	}
}

// controlPlane is a sandbox without nodes or an agent.
type controlPlane struct {
	client client.Client
	// cache makes waiting cheap for the API server.
	cache   client.Reader
	release string
	recent  bool
}

func startControlPlane(t *testing.T) *controlPlane {
	t.Helper()
	cluster, err := harness.StartCluster(t.Context(), []engine.Plugin{gang.Plugin()}, "--nodes", "0")
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	served, err := discovery.NewDiscoveryClientForConfigOrDie(cluster.Config).ServerVersion()
	must(t, err)
	release := version.MustParse(served.GitVersion)

	informers, err := cache.New(cluster.Config, cache.Options{Scheme: cluster.Client.Scheme(), DefaultTransform: cache.TransformStripManagedFields()})
	must(t, err)
	var running errgroup.Group
	ctx, stop := context.WithCancel(t.Context())
	running.Go(func() error { return informers.Start(ctx) })
	t.Cleanup(func() { stop(); must(t, running.Wait()) })
	informers.WaitForCacheSync(ctx)
	return &controlPlane{
		client: cluster.Client, cache: informers,
		release: fmt.Sprint(release.Major(), ".", release.Minor()), recent: release.AtLeast(version.MajorMinor(1, 37)),
	}
}

const failed outcome = "FAILED"

const everyRule = "(all)"

// tally counts the outcomes of the scenarios that have each rule.
type tally struct {
	mu     sync.Mutex
	counts map[string]map[outcome]int
}

func (t *tally) add(rules []string, result outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range append(slices.Clip(rules), everyRule) {
		if t.counts[name] == nil {
			t.counts[name] = map[outcome]int{}
		}
		t.counts[name][result]++
	}
}

func (t *tally) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nrule\t%s\t%s\t%s\t%s\t%s\t%s\n", bound, noPlacement, needsOrder, needsNoPins, tooLarge, failed)
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		n := t.counts[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\n", name, n[bound], n[noPlacement], n[needsOrder], n[needsNoPins], n[tooLarge], n[failed])
	}
	_ = table.Flush()
	return text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
