package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/backup/store"
)

const aFolder = "a folder of backups: a path, or s3://BUCKET/PREFIX"

func newList(host root.Host) *cobra.Command {
	var noHeaders bool
	cmd := &cobra.Command{
		Use:     "list FOLDER",
		Aliases: []string{"ls"},
		Short:   "List the backups of a folder, newest first",
		Long:    "List the backups of a folder, newest first. It needs no cluster. For the schedules, see kubectl grove backup schedule list.",
		Example: "  kubectl grove backup list .\n  kubectl grove backup list s3://backups/prod --series nightly",
		Args:    arguments(1, 1, aFolder),
	}
	src := newSource(host, cmd, "only this series")
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "leave out the header line")
	data := root.NewData(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		asData, err := data.Chosen()
		if err != nil {
			return err
		}
		backups, err := src.list(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case asData:
			return data.Write(host.Out(), map[string][]store.Backup{"backups": backups})
		case len(backups) == 0:
			host.Note("No backups found in %s.", args[0])
			return nil
		}
		table := view.Table{Header: []string{"NAME", "SERIES", "STATE", "OBJECTS", "SIZE", "ENCRYPTED", "AGE"}, NoHeader: noHeaders}
		for _, b := range backups {
			table.Add(b.Name, cmp.Or(b.Series, "-"), string(b.State), objectsOf(b), size(b.Size), yesNo(b.Encrypted), view.Age(b.CreatedAt, host.Now()))
		}
		return table.Write(host.Out())
	}
	return cmd
}

func (s *source) list(ctx context.Context, address string) ([]store.Backup, error) {
	keys, err := s.keys(ctx, false)
	if err != nil {
		return nil, err
	}
	folder, err := store.OpenFolder(address, s.store)
	if err != nil {
		return nil, err
	}
	backups, err := folder.List(ctx, keys)
	return slices.DeleteFunc(backups, func(b store.Backup) bool { return s.series != "" && b.Series != s.series }), err
}

func objectsOf(b store.Backup) string {
	if b.SHA256 == "" {
		return "-"
	}
	return strconv.Itoa(b.Objects)
}

// removal is what delete and prune share.
type removal struct {
	root.Host
	yes    bool
	dryRun *root.DryRun
}

type doomed struct {
	folder *store.Folder
	name   string
}

func newRemoval(host root.Host, cmd *cobra.Command) *removal {
	r := &removal{Host: host, dryRun: root.NewDryRun(cmd)}
	cmd.Flags().Lookup("dry-run").Usage = "list what would be deleted, and delete nothing"
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask first")
	return r
}

func (r *removal) remove(ctx context.Context, backups []doomed) error {
	var names []string
	for _, b := range backups {
		names = append(names, b.name)
	}
	question := fmt.Sprintf("Delete %s (%s)?", view.Plural(len(names), "backup"), view.Some(names))
	if err := r.Confirm(ctx, r.yes || r.dryRun.On() || len(names) == 0, question); err != nil {
		return err
	}
	for _, b := range backups {
		if !r.dryRun.On() {
			if err := b.folder.Delete(ctx, b.name); err != nil {
				return err
			}
		}
		r.Say("%s deleted%s", b.folder.Address(b.name), r.dryRun.Suffix())
	}
	return nil
}

func newDelete(host root.Host) *cobra.Command {
	var options store.Options
	var ignoreNotFound bool
	cmd := &cobra.Command{
		Use:     "delete SRC...",
		Short:   "Delete backups",
		Example: "  kubectl grove backup delete s3://backups/prod/team-20260301T020000Z.tar.gz",
		Args:    arguments(1, -1, aBackup),
	}
	removal := newRemoval(host, cmd)
	options.AddFlags(cmd.Flags())
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "pass over backups that do not exist")
	cmd.RunE = func(cmd *cobra.Command, addresses []string) error {
		var backups []doomed
		slices.Sort(addresses)
		for _, address := range slices.Compact(addresses) {
			folder, name, err := store.Open(address, options)
			if err == nil && name == "" {
				err = fmt.Errorf("%s is a folder; name a backup in it, or see kubectl grove backup prune --help", address)
			}
			if err != nil {
				return err
			}
			switch _, err := folder.Describe(cmd.Context(), name); {
			case err == nil:
				backups = append(backups, doomed{folder, name})
			case !ignoreNotFound || !errors.Is(err, fs.ErrNotExist):
				return err
			}
		}
		return removal.remove(cmd.Context(), backups)
	}
	return cmd
}

func newPrune(host root.Host) *cobra.Command {
	var rules store.Retention
	cmd := &cobra.Command{
		Use:   "prune FOLDER",
		Short: "Delete old backups, but never the last good one",
		Long: `Delete old backups, series by series. With both rules, a backup goes only if both let it.

The newest complete backup of a series is read back first, and always stays.`,
		Example: "  kubectl grove backup prune s3://backups/prod --keep 14\n  kubectl grove backup prune . --older-than 30d --dry-run",
		Args:    arguments(1, 1, aFolder),
	}
	src, removal := newSource(host, cmd, "only this series"), newRemoval(host, cmd)
	rules.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if rules.IsZero() {
			return errors.New("say what to keep, with --keep of at least 1, --older-than, or both")
		}
		backups, err := src.expired(cmd.Context(), args[0], rules, host.Now())
		if err != nil {
			return err
		}
		if len(backups) == 0 {
			host.Note("Nothing to prune in %s.", args[0])
		}
		return removal.remove(cmd.Context(), backups)
	}
	return cmd
}

func (s *source) expired(ctx context.Context, address string, rules store.Retention, now time.Time) ([]doomed, error) {
	keys, err := s.keys(ctx, false)
	if err := cmp.Or(err, rules.Check()); err != nil {
		return nil, err
	}
	folder, err := store.OpenFolder(address, s.store)
	if err != nil {
		return nil, err
	}
	plan, err := folder.PlanPrune(ctx, s.series, rules, keys, now)
	for _, b := range plan.Unusable {
		why := "is damaged"
		if b.State == store.Locked {
			why = "has no receipt and cannot be opened"
		}
		s.host.Warn(fmt.Sprintf("%s %s, so it stays and does not count as a good backup", folder.Address(b.Name), why))
	}
	var backups []doomed
	for _, b := range plan.Expired {
		backups = append(backups, doomed{folder, b.Name})
	}
	return backups, err
}
