package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// Choice is the backup that a folder's address stands for.
type Choice struct {
	Backup
	// PassedOver holds the newer backups that are not complete, and may be of the same series.
	PassedOver []Backup
}

// Latest finds the newest complete backup of a series, or of the only one if that is empty.
func (f *Folder) Latest(ctx context.Context, series string, keys archive.Keys) (Choice, error) {
	listing, err := f.List(ctx, keys)
	if err != nil {
		return Choice{}, err
	}
	complete := slices.DeleteFunc(slices.Clone(listing.Backups), func(b Backup) bool { return !b.State.Usable() || (series != "" && b.Series != series) })
	if len(complete) == 0 {
		return Choice{}, fmt.Errorf("%s holds no complete backup%s; see %s", f.Address(""), ofSeries(series), f.Command("list", ""))
	}
	choice := Choice{Backup: complete[0]}
	for _, b := range complete {
		switch {
		case b.Series != choice.Series:
			return Choice{}, fmt.Errorf("%s holds several series, such as %q and %q; choose one with --series, or name a backup", f.Address(""), choice.Series, b.Series)
		case b.Cluster != choice.Cluster && b.Cluster != "":
			return Choice{}, fmt.Errorf("%s holds backups%s from several clusters; pick a backup from %s", f.Address(""), ofSeries(choice.Series), f.Command("list", "", "-o", "yaml"))
		}
	}
	for _, b := range listing.Backups[:slices.Index(listing.Backups, choice.Backup)] {
		if b.Series == choice.Series || (b.Series == "" && !b.State.Usable()) {
			choice.PassedOver = append(choice.PassedOver, b)
		}
	}
	return choice, nil
}

func ofSeries(series string) string {
	if series == "" {
		return ""
	}
	return " of series " + series
}

// markShrunk compares each complete backup of a listing with the last one before it that had not shrunk.
func markShrunk(backups []Backup) {
	full := map[lineage]Backup{}
	for i, b := range slices.Backward(backups) {
		switch before := full[b.lineage()]; {
		case b.State != Complete || b.Series == "":
		case b.muchSmallerThan(before.Receipt):
			backups[i].ShrunkFrom = before.Name
		default:
			full[b.lineage()] = b
		}
	}
}

// SizeWarning says why a complete backup may not hold what its owner expects, or is empty.
func (f *Folder) SizeWarning(b Backup) string {
	switch {
	case b.ShrunkFrom != "":
		return fmt.Sprintf("%s is much smaller than the earlier %s", f.Address(b.Name), f.Address(b.ShrunkFrom))
	case b.Empty:
		return f.Address(b.Name) + " holds only an empty namespace"
	}
	return ""
}
