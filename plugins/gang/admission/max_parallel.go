package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// The jobs of an array take turns to enter the queue. One that has no turn makes no request, and so holds, reserves and preempts nothing.

// arrivalPause is how long after an array's newest gang a missing index may be that of a job whose gang is still to be written.
// Nothing else tells such a job from one that has finished, and jobs are reconciled in any order.
const arrivalPause = 5 * time.Second

// arrays are by namespace and name. Those in stale have a gang that has changed or gone.
type arrays struct {
	gangs map[key][]*gang
	stale sets.Set[key]
}

// turn says whether a gang's array lets it queue.
type turn struct {
	granted bool
	// awaitsUntil is set if it is refused only for lower indexes that may yet arrive.
	awaitsUntil time.Time
}

func (g *gang) arrayKey() key { return key{Namespace: g.object.Namespace, Name: g.array.Name} }

func compareIndexes(a, b *gang) int {
	return cmp.Or(cmp.Compare(a.array.Index, b.array.Index), cmp.Compare(a.object.Job(), b.object.Job()))
}

func (a arrays) link(g *gang) {
	if name := g.arrayKey(); name.Name != "" {
		at, _ := slices.BinarySearchFunc(a.gangs[name], g, compareIndexes)
		a.gangs[name] = slices.Insert(a.gangs[name], at, g)
	}
}

func (a arrays) unlink(g *gang) {
	if name := g.arrayKey(); name.Name != "" {
		a.stale.Insert(name)
		if a.gangs[name] = slices.DeleteFunc(a.gangs[name], func(other *gang) bool { return other == g }); len(a.gangs[name]) == 0 {
			delete(a.gangs, name)
		}
	}
}

// shareTurns is given the gangs that have just been evaluated, and returns those whose turn has changed since.
// Nothing that it reads depends on a turn, so once is enough.
func (a arrays) shareTurns(evaluated sets.Set[*gang], now time.Time) sets.Set[*gang] {
	for g := range evaluated {
		if g.array.Name != "" {
			a.stale.Insert(g.arrayKey())
		}
	}
	changed := sets.New[*gang]()
	for name := range a.stale {
		shareTurns(a.gangs[name], now, changed)
	}
	clear(a.stale)
	return changed
}

// shareTurns gives what the jobs that have started leave over to the lowest indexes that wait.
func shareTurns(gangs []*gang, now time.Time, changed sets.Set[*gang]) {
	var jobs [][]*gang
	var arrived time.Time
	for start, end := 0, 1; start < len(gangs); end++ {
		arrived = kube.Latest(arrived, gangs[end-1].age.created.Add(arrivalPause))
		if end == len(gangs) || compareIndexes(gangs[start], gangs[end]) != 0 {
			jobs, start = append(jobs, gangs[start:end]), end
		}
	}
	taken := 0
	for _, job := range jobs {
		if slices.ContainsFunc(job, (*gang).started) {
			taken++
		}
	}
	missing, next := 0, 0
	for _, job := range jobs {
		member, started := job[0].array, slices.ContainsFunc(job, (*gang).started)
		missing, next = missing+max(member.Index-next, 0), member.Index+1
		t := turn{granted: started || member.MaxParallel == 0 || taken < member.MaxParallel}
		// One that is refused counts too, or the job whose limit is raised first would pass it.
		if !started && slices.ContainsFunc(job, (*gang).mayStart) {
			if taken++; t.granted && member.MaxParallel > 0 && taken+missing > member.MaxParallel && now.Before(arrived) {
				t = turn{awaitsUntil: arrived}
			}
		}
		for _, g := range job {
			if g.turn != t {
				g.turn = t
				changed.Insert(g)
			}
		}
	}
}

// started reports whether the gang has nodes, or has been promised them. One that restarts has not finished.
func (g *gang) started() bool {
	return slices.ContainsFunc(g.pick(ungated), unfinished) || g.mayStart() && (g.hasRun() || g.toldToCreate() || g.wasPreempting())
}

// mayStart is false for a gang that would keep its turn from the others for ever.
func (g *gang) mayStart() bool { return g.active() && g.timeWait == nil && g.arrayProblem == nil }

// awaitTurn returns why the gang's array keeps it out of the queue, or nil.
func (g *gang) awaitTurn() *Wait {
	switch {
	case g.arrayProblem != nil && !g.started():
		return &Wait{Reason: api.ReasonMisconfigured, Message: g.arrayProblem.Error()}
	case g.array.MaxParallel == 0 || g.turn.granted:
		return nil
	}
	g.Status.Reservation = nil
	if until := g.turn.awaitsUntil; !until.IsZero() {
		g.InFlight = true
		g.recheckAt(until)
	}
	return &Wait{Reason: api.ReasonWaitingForArray, Message: fmt.Sprintf(
		"array %s runs at most %d of its jobs at a time, and starts them in index order", g.array.Name, g.array.MaxParallel)}
}
