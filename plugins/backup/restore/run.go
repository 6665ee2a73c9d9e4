package restore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/backup/cluster"
	"github.com/kubectl-grove/grove/plugins/backup/object"
)

const (
	workers      = 32
	soonestRetry = 100 * time.Millisecond
	latestRetry  = 3 * time.Second
	// briefAttempts is for refusals that a controller ends within a moment, or never.
	briefAttempts = 7
	// lostAfter requests in a row without an answer, the rest of a round is not even tried.
	lostAfter = 2 * workers
)

// notYet is a reason to try an object again later.
type notYet string

func (n notYet) Error() string { return string(n) }

// Progress hears how far a restore is. It is called from several goroutines.
type Progress struct {
	Done func(object.Ref)
	// Waiting is told, between rounds, how many objects wait and why the first does.
	Waiting func(count int, first object.Ref, why string)
}

type run struct {
	*Plan
	client   *cluster.Client
	catalog  *cluster.Catalog
	progress Progress
	// pendingGroups holds the API groups that the restore's own APIServices will serve.
	pendingGroups map[string]bool
	// releasing says that every step has been taken, and only the pauses are left.
	releasing bool
	// sameCluster says that the backup was made here.
	sameCluster bool
	// claims holds their steps by namespace, and inBackup the names of the backup's volumes and contents.
	claims   map[string][]*step
	inBackup map[string]bool
	// backings lists the cluster's volumes or contents, once in a round.
	backings map[string]func() ([]object.Backing, error)
	// adopts and needsGates say, once they are asked, whether Grove adopts jobs here, and whether those must carry their own gates.
	adopts, needsGates func() (bool, error)
	// externalOwners remembers the UIDs of owners that are not in the plan.
	externalOwners sync.Map
	lost           atomic.Int32
}

// Run carries the plan out, and goes on past objects that fail: those are among the Outcomes.
// It returns an error only if it could not start, or was interrupted. Running the same plan again finishes the work.
func (p *Plan) Run(ctx context.Context, client *cluster.Client, progress Progress) error {
	catalog, err := client.Discover(ctx)
	if err != nil {
		return err
	}
	if p.DryRun {
		client = client.DryRun()
	}
	r := &run{Plan: p, client: client, catalog: catalog, progress: progress, pendingGroups: map[string]bool{}, claims: map[string][]*step{}, inBackup: map[string]bool{}}
	r.adopts = sync.OnceValues(func() (bool, error) { return r.runsAdoption(ctx) })
	r.needsGates = sync.OnceValues(func() (bool, error) { return r.lacksPolicy(ctx) })
	if r.sameCluster, err = r.madeHere(ctx); err != nil {
		return err
	}
	var steps []*step
	for _, s := range p.steps {
		if s.Action == Ignored {
			continue
		}
		steps = append(steps, s)
		switch s.Resource {
		case object.APIServices:
			_, group, _ := strings.Cut(s.Name, ".")
			r.pendingGroups[group] = true
		case object.Claims:
			r.claims[s.Namespace] = append(r.claims[s.Namespace], s)
		case object.Volumes, object.SnapshotContents:
			r.inBackup[s.Name] = true
		}
	}
	if err := r.persevere(ctx, steps, r.restore); err != nil {
		return err
	}
	if err := r.release(ctx); err != nil || r.DryRun {
		return err
	}
	return r.confirmClaims(ctx)
}

// persevere goes over the steps, and again over those that may yet work, until none is left or patience runs out.
func (r *run) persevere(ctx context.Context, steps []*step, do func(context.Context, *step) (Action, error)) error {
	var deadline time.Time
	for pause := soonestRetry; ; pause = min(2*pause, latestRetry) {
		before := len(steps)
		r.round(ctx, steps, do)
		steps = slices.DeleteFunc(steps, func(s *step) bool { return s.Action != "" })
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case len(steps) == 0:
			return nil
		case len(steps) < before || deadline.IsZero():
			deadline, pause = time.Now().Add(r.Patience), soonestRetry
		}
		if r.DryRun || (r.Patience > 0 && !time.Now().Before(deadline)) {
			for _, s := range steps {
				s.Action = Failed
			}
			return nil
		}
		if r.progress.Waiting != nil && pause == latestRetry {
			r.progress.Waiting(len(steps), steps[0].Ref, steps[0].Reason)
		}
		if err := cluster.Pause(ctx, pause); err != nil {
			return err
		}
	}
}

// round takes the levels in turn. A step reads only those of other levels, which are at rest.
func (r *run) round(ctx context.Context, steps []*step, do func(context.Context, *step) (Action, error)) {
	r.lost.Store(0)
	r.surveyStorage(ctx)
	for len(steps) > 0 && ctx.Err() == nil {
		size := slices.IndexFunc(steps, func(s *step) bool { return s.level != steps[0].level })
		if size < 0 {
			size = len(steps)
		}
		var level []*step
		level, steps = steps[:size], steps[size:]
		var next atomic.Int64
		var group sync.WaitGroup
		for range min(workers, size) {
			group.Go(func() {
				for i := next.Add(1) - 1; i < int64(size) && ctx.Err() == nil; i = next.Add(1) - 1 {
					r.attempt(ctx, level[i], do)
				}
			})
		}
		group.Wait()
	}
}

func (r *run) attempt(ctx context.Context, s *step, do func(context.Context, *step) (Action, error)) {
	if r.lost.Load() >= lostAfter {
		s.Reason = "the cluster is not responding"
		return
	}
	s.Reason = ""
	action, err := do(ctx, s)
	if errors.Is(err, errLeftOut) {
		action, err = Skipped, nil
	}
	var wait notYet
	switch {
	case errors.As(err, &wait):
	case cluster.Lost(err):
		r.lost.Add(1)
	default:
		r.lost.Store(0)
	}
	if err != nil {
		if s.Reason, action = kube.Explain(err).Error(), Failed; ctx.Err() != nil || wait != "" || s.mayYetWork(err) {
			return
		}
	}
	if s.Action = action; r.progress.Done != nil && !s.hidden() {
		r.progress.Done(s.Ref)
	}
}

// mayYetWork covers a webhook that is not up yet, whose error is an internal one, and controllers that lag behind the restore.
func (s *step) mayYetWork(err error) bool {
	if kube.Transient(err) || cluster.Lost(err) {
		return true
	}
	s.attempts++
	lagging := apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) || (apierrors.IsForbidden(err) &&
		(strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "was found") || strings.Contains(err.Error(), "status unknown for quota")))
	return lagging && s.attempts < briefAttempts
}

// awaited returns why a step cannot be taken yet, or ever.
func (r *run) awaited(s *step) error {
	for _, ground := range r.groundsOf(s) {
		if ground.Action == "" {
			return notYet(fmt.Sprintf("it is waiting for %s: %s", ground.Ref, ground.Reason))
		}
	}
	if b := s.binding; b != nil && b.holder == s && b.backing.Action == "" {
		return notYet(fmt.Sprintf("it is waiting for %s: %s", b.backing.Ref, b.backing.Reason))
	}
	for _, owner := range r.ownersOf(s) {
		switch {
		case owner.level >= s.level:
		case owner.Action == "":
			return notYet(fmt.Sprintf("it is waiting for its owner %s", owner.Ref))
		case owner.Action == Failed && (owner.uid == "" || owner.paused):
			// Without the link it would outlive its owner, and a second restore would find nothing to mend.
			return fmt.Errorf("its owner %s was not restored", owner.Ref)
		}
	}
	return nil
}

func (r *run) groundsOf(s *step) []*step {
	var grounds []*step
	for _, ref := range []object.Ref{{Resource: object.Namespaces, Name: s.Namespace}, {Resource: object.CRDs, Name: s.Resource}} {
		if ground := r.grounds[ref]; ground != nil && ground.level < s.level {
			grounds = append(grounds, ground)
		}
	}
	return grounds
}
