package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

const day = 24 * time.Hour

// Retention says which backups of a series stay: any that either rule keeps, and always the newest good one.
type Retention struct {
	// Keep is a number of complete backups.
	Keep      int
	OlderThan Age
}

// AddFlags binds the rules.
func (r *Retention) AddFlags(flags *pflag.FlagSet) {
	flags.IntVar(&r.Keep, "keep", 0, "prune all but this many of the newest complete backups of a series")
	flags.Var(&r.OlderThan, "older-than", "prune only backups older than this, as in 36h or 30d")
}

// IsZero reports whether there is no rule.
func (r Retention) IsZero() bool { return r == Retention{} }

// Check refuses a rule that cannot be meant.
func (r Retention) Check() error {
	if r.Keep < 0 {
		return errors.New("--keep is negative; give the number of backups to keep")
	}
	return nil
}

// Age is a duration that may be given in days.
type Age time.Duration

// Type is for the flag's help.
func (*Age) Type() string { return "age" }

func (a *Age) String() string {
	switch d := time.Duration(*a); {
	case d == 0:
		return ""
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	default:
		return d.String()
	}
}

// Set reads the flag.
func (a *Age) Set(value string) error {
	d, err := time.ParseDuration(value)
	if days, inDays := strings.CutSuffix(value, "d"); inDays {
		// Sixteen bits of days are 89 years, and cannot overflow.
		var count int64
		count, err = strconv.ParseInt(days, 10, 16)
		d = time.Duration(count) * day
	}
	if err != nil || d <= 0 {
		return errors.New("give an age such as 36h or 30d")
	}
	*a = Age(d)
	return nil
}

// lineage is the backups that can replace one another.
type lineage struct{ series, cluster string }

func (r Receipt) lineage() lineage { return lineage{r.Series, r.Cluster} }

// Expired picks from a listing, newest first, what the rules let go. Nothing goes unless
// a newer complete backup of its series and cluster stays, and nothing of an unknown series does.
func (r Retention) Expired(backups []Backup, now time.Time) []Backup {
	var expired []Backup
	newer := map[lineage]int{}
	for _, b := range backups {
		if b.Series != "" && !r.IsZero() && newer[b.lineage()] >= max(r.Keep, 1) && now.Sub(b.CreatedAt) >= time.Duration(r.OlderThan) {
			expired = append(expired, b)
		}
		if b.State == Complete {
			newer[b.lineage()]++
		}
	}
	return expired
}

// Pruning is what a prune would do.
type Pruning struct {
	Expired []Backup
	// Unusable holds the backups that stay, and are damaged or locked.
	Unusable []Backup
}

// PlanPrune applies the rules to one series, or to each if that is empty. Before it lets anything
// go, it reads back the newest complete backup of that series, and the next while they are damaged.
func (f *Folder) PlanPrune(ctx context.Context, series string, rules Retention, keys archive.Keys, now time.Time) (Pruning, error) {
	backups, err := f.List(ctx, keys)
	if err != nil {
		return Pruning{}, err
	}
	return f.plan(ctx, slices.DeleteFunc(backups, func(b Backup) bool { return series != "" && b.Series != series }), rules, now)
}

// PlanSuccession is PlanPrune for the backup that was just stored under a name. Since nobody is asked, it
// looks only at that one and at its predecessors, and not at those whose names a user chose.
func (f *Folder) PlanSuccession(ctx context.Context, name string, summary *archive.Summary, rules Retention, now time.Time) (Pruning, error) {
	backups, err := f.List(ctx, archive.Keys{})
	if err != nil {
		return Pruning{}, err
	}
	own := receiptOf(summary)
	return f.plan(ctx, slices.DeleteFunc(backups, func(b Backup) bool {
		generated := NameFor(b.Series, b.CreatedAt, b.Encrypted)
		precedes := b.lineage() == own.lineage() && b.CreatedAt.Before(own.CreatedAt) && (b.Name == generated || b.Name == incompleteName(generated))
		return b.Name != name && !precedes
	}), rules, now)
}

func (f *Folder) plan(ctx context.Context, backups []Backup, rules Retention, now time.Time) (Pruning, error) {
	unproven := map[lineage]bool{}
	for _, b := range rules.Expired(backups, now) {
		unproven[b.lineage()] = true
	}
	for i, b := range backups {
		if b.State != Complete || !unproven[b.lineage()] {
			continue
		}
		intact, err := f.intact(ctx, b)
		if err != nil {
			return Pruning{}, err
		}
		if unproven[b.lineage()] = !intact; !intact {
			backups[i].State = Damaged
		}
	}
	plan := Pruning{Expired: rules.Expired(backups, now)}
	for _, b := range backups {
		if (b.State == Damaged || b.State == Locked) && !slices.Contains(plan.Expired, b) {
			plan.Unusable = append(plan.Unusable, b)
		}
	}
	return plan, nil
}
