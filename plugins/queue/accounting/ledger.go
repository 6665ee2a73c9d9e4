package accounting

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

const (
	// Day is the unit of a ledger. Days begin at midnight UTC.
	Day = 24 * time.Hour
	// KeptDays is how many whole days a ledger has, beside the one that is under way.
	KeptDays = 30
	// MaxTeams keeps a ledger within the size of a ConfigMap. Beyond it, those that have used least are summed up under the zero Team.
	MaxTeams = 1250
)

// Ledger is the GPU-seconds that teams have used.
type Ledger struct {
	// Through is the time up to which it counts.
	Through time.Time
	// Days has each team's GPU-seconds on the day of Through, the day before, and so on. None ends in a zero.
	Days map[Team][]int64
}

// Record returns the ledger with what the runs have used since it ends. Nothing is added while the clock is behind it.
func (l Ledger) Record(runs []Run, now time.Time) Ledger {
	now = now.Truncate(time.Second).UTC()
	if !now.After(l.Through) && !l.Ahead(now) {
		return l
	}
	today := now.Truncate(Day)
	days := map[Team]*[KeptDays + 1]int64{}
	add := func(team Team, day time.Time, seconds int64) {
		if age := today.Sub(day) / Day; age >= 0 && age <= KeptDays && seconds > 0 {
			if days[team] == nil {
				days[team] = new([KeptDays + 1]int64)
			}
			days[team][age] += seconds
		}
	}
	for team, old := range l.Days {
		for age, seconds := range old {
			add(team, l.day(age), seconds)
		}
	}
	for _, run := range runs {
		start, end, _ := run.within(kube.Latest(l.Through, today.Add(-KeptDays*Day)), now)
		for day := start.Truncate(Day); day.Before(end); day = day.Add(Day) {
			if from, to, ok := (Run{Start: start, End: end}).within(day, day.Add(Day)); ok {
				add(run.Team, day, run.GPUs*int64(to.Sub(from)/time.Second))
			}
		}
	}
	if len(days) > MaxTeams {
		teams := slices.DeleteFunc(slices.Collect(maps.Keys(days)), func(team Team) bool { return team == Team{} })
		slices.SortFunc(teams, func(a, b Team) int { return cmp.Or(cmp.Compare(sum(days[b][:]), sum(days[a][:])), a.Compare(b)) })
		for _, team := range teams[MaxTeams:] {
			for age, seconds := range days[team] {
				add(Team{}, today.AddDate(0, 0, -age), seconds)
			}
			delete(days, team)
		}
	}

	next := Ledger{Through: now, Days: make(map[Team][]int64, len(days))}
	for team, all := range days {
		kept := all[:]
		for kept[len(kept)-1] == 0 {
			kept = kept[:len(kept)-1]
		}
		next.Days[team] = kept
	}
	return next
}

// Ahead reports whether the ledger was written by a clock that was so far ahead that
// waiting for it would stop all counting. Record then drops the days that are yet to come.
func (l Ledger) Ahead(now time.Time) bool { return l.Through.Sub(now) > Day }

// Since returns a team's GPU-seconds on the day of t and later.
func (l Ledger) Since(team Team, t time.Time) (seconds int64) {
	for age, used := range l.Days[team] {
		if !l.day(age).Before(t.Truncate(Day)) {
			seconds += used
		}
	}
	return seconds
}

func (l Ledger) day(age int) time.Time { return l.Through.Truncate(Day).Add(-time.Duration(age) * Day) }

func sum(days []int64) (total int64) {
	for _, seconds := range days {
		total += seconds
	}
	return total
}

// TeamOf returns whose usage a LocalQueue shows.
func TeamOf(queue *api.LocalQueue) Team { return Team{queue.Spec.ClusterQueue, queue.Namespace} }

// CopyIn returns the part of the ledger that a LocalQueue shows its tenants.
func CopyIn(queue *api.LocalQueue) Ledger {
	usage := queue.Status.GPUUsage
	if usage == nil {
		return Ledger{}
	}
	return Ledger{Through: usage.Through.Time, Days: map[Team][]int64{TeamOf(queue): usage.SecondsByDay}}
}
