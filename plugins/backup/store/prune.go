package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// Pruning is what a prune would do.
type Pruning struct {
	Expired []Backup
	// Unusable holds the backups that stay, and are damaged or locked.
	Unusable []Backup
	// Spared holds the backups that stay only because the newer ones are much smaller, or are not encrypted.
	Spared []Backup
	// Shrunk holds the backups that stay, and are much smaller than an earlier one.
	Shrunk []Backup
}

// PlanPrune applies the rules to one series, or to each if that is empty.
// Before it lets a backup go, it reads back the one that replaces it, and the next while they are damaged.
func (f *Folder) PlanPrune(ctx context.Context, series string, rules Retention, keys archive.Keys, now time.Time) (Pruning, error) {
	listing, err := f.List(ctx, keys)
	if err != nil {
		return Pruning{}, err
	}
	return f.plan(ctx, slices.DeleteFunc(listing.Backups, func(b Backup) bool { return series != "" && b.Series != series }), rules, now)
}

// PlanSuccession is PlanPrune for the backup that was just stored under a name. Since nobody is asked, it
// looks only at that one and at its predecessors, and not at those whose names a user chose.
func (f *Folder) PlanSuccession(ctx context.Context, name string, summary *archive.Summary, rules Retention, now time.Time) (Pruning, error) {
	listing, err := f.List(ctx, archive.Keys{})
	if err != nil {
		return Pruning{}, err
	}
	own := receiptOf(summary)
	return f.plan(ctx, slices.DeleteFunc(listing.Backups, func(b Backup) bool {
		generated := NameFor(b.Series, b.CreatedAt, b.Encrypted)
		precedes := b.lineage() == own.lineage() && b.CreatedAt.Before(own.CreatedAt) && (b.Name == generated || b.Name == incompleteName(generated))
		return b.Name != name && !precedes
	}), rules, now)
}

func (f *Folder) plan(ctx context.Context, backups []Backup, rules Retention, now time.Time) (Pruning, error) {
	expired, err := f.provenExpired(ctx, backups, rules, now)
	if err != nil {
		return Pruning{}, err
	}
	rules.Force = true
	forced := rules.Expired(backups, now)
	var plan Pruning
	for _, b := range backups {
		is := func(e Expiry) bool { return e.Name == b.Name }
		switch {
		case slices.ContainsFunc(expired, is):
			plan.Expired = append(plan.Expired, b)
		case b.State == Damaged || b.State == Locked:
			plan.Unusable = append(plan.Unusable, b)
		case slices.ContainsFunc(forced, is):
			plan.Spared = append(plan.Spared, b)
		case b.ShrunkFrom != "":
			plan.Shrunk = append(plan.Shrunk, b)
		}
	}
	return plan, nil
}

// provenExpired marks the successors that turn out to be damaged, until each backup that goes has one that reads back.
func (f *Folder) provenExpired(ctx context.Context, backups []Backup, rules Retention, now time.Time) ([]Expiry, error) {
	proven := map[string]bool{}
	for {
		expired := rules.Expired(backups, now)
		i := slices.IndexFunc(expired, func(e Expiry) bool { return !proven[e.Successor.Name] })
		if i < 0 {
			return expired, nil
		}
		successor := expired[i].Successor
		intact, err := f.intact(ctx, successor.Name, successor.SHA256)
		if err != nil {
			return nil, err
		}
		if proven[successor.Name] = intact; !intact {
			backups[slices.Index(backups, successor)].State = Damaged
		}
	}
}

// ExplainSpared says why backups outlive the rules, and how to let them go.
func (f *Folder) ExplainSpared(spared []Backup) []string {
	var lines []string
	told := map[lineage]bool{}
	for _, b := range spared {
		if told[b.lineage()] {
			continue
		}
		told[b.lineage()] = true
		why := "are much smaller"
		if b.Encrypted {
			why += ", or not encrypted"
		}
		lines = append(lines, fmt.Sprintf("%s (objects: %d) is not pruned, because the newer backups of its series %s; if that is intended, run %s --force with your --keep flags",
			f.Address(b.Name), b.Objects, why, f.Command("prune", "", "--series="+b.Series)))
	}
	return lines
}
