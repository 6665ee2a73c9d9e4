package cli

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/backup/archive"
	"github.com/kubectl-grove/grove/plugins/backup/schedule"
	"github.com/kubectl-grove/grove/plugins/backup/store"
)

// relistAfter spares the store a listing at every change in the cluster.
const relistAfter = 30 * time.Second

type tab struct {
	address string
	options store.Options

	mu       sync.Mutex
	folder   *store.Folder
	backups  []store.Backup
	listedAt time.Time
}

// Tab shows the schedules, and the backups of the folder that --backups names.
func Tab() view.Tab {
	t := &tab{}
	return view.Tab{Title: "Backups", Load: t.load, Every: relistAfter, Flags: func(flags *pflag.FlagSet) {
		flags.StringVar(&t.address, "backups", "", "the folder that the Backups tab lists: a path, or s3://BUCKET/PREFIX")
		t.options.AddFlags(flags)
	}}
}

const lastSuccess = "LAST SUCCESS"

// load shows either half if the other cannot be read.
func (t *tab) load(ctx context.Context, source view.Source) (view.Page, error) {
	page := view.Page{Header: []string{"KIND", "NAME", "STATE", lastSuccess, "DETAILS"}}
	schedules, schedulesErr := schedule.List(ctx, source, source.Namespace)
	for _, s := range schedules {
		name := s.Name
		if source.Namespace == "" {
			name = s.Namespace + "/" + name
		}
		page.Rows = append(page.Rows, view.Row{
			ID: "schedule/" + s.Namespace + "/" + s.Name, Object: s.CronJob, Trouble: s.State == schedule.Failed,
			Cells:  []string{"Schedule", name, string(s.State), ago(s.LastSuccess, source.Now), s.Cron + ", to " + s.Destination},
			Values: view.Values{}.WithAge(lastSuccess, s.LastSuccess, source.Now),
		})
	}
	if t.address == "" {
		if len(schedules) == 0 {
			page.Notes = append(page.Notes, "There are no backup schedules. To create one, see kubectl grove backup schedule create --help.")
		}
		page.Notes = append(page.Notes, "To list stored backups here, run kubectl grove status --backups FOLDER.")
		return page, schedulesErr
	}
	if schedulesErr != nil {
		page.Notes = append(page.Notes, "Cannot "+kube.Explain(schedulesErr).Error())
	}
	folder, backups, err := t.list(ctx, source.Now)
	switch {
	case err != nil && len(schedules) == 0:
		return page, err
	case err != nil:
		page.Notes = append(page.Notes, "Cannot list the backups: "+err.Error())
	case len(backups) == 0:
		page.Notes = append(page.Notes, "No backups in "+t.address+".")
	}
	for _, b := range backups {
		page.Rows = append(page.Rows, backupRow(folder, b, source.Now))
	}
	return page, nil
}

func (t *tab) list(ctx context.Context, now time.Time) (_ *store.Folder, _ []store.Backup, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Half, so that the tab's own tick never finds the listing just too fresh.
	if now.Sub(t.listedAt) < relistAfter/2 {
		return t.folder, t.backups, nil
	}
	if t.folder, err = store.OpenFolder(ctx, t.address, t.options); err != nil {
		return nil, nil, err
	}
	listing, err := t.folder.List(ctx, archive.Keys{})
	if t.backups = listing.Backups; err == nil {
		t.listedAt = now
	}
	return t.folder, t.backups, err
}

func backupRow(folder *store.Folder, b store.Backup, now time.Time) view.Row {
	made, values, details := "-", view.Values{}, size(b.Size)
	if b.State.Usable() {
		made, values = ago(b.CreatedAt, now), values.WithAge(lastSuccess, b.CreatedAt, now)
	}
	if b.SHA256 != "" {
		details = view.Plural(b.Objects, "object") + ", " + details
	}
	if b.Encrypted {
		details += ", encrypted"
	}
	address := folder.Address(b.Name)
	return view.Row{
		ID: "backup/" + b.Name, Trouble: b.State == store.Incomplete || b.State == store.Damaged || folder.SizeWarning(b) != "",
		Cells: []string{"Backup", b.Name, stateOf(b), made, details}, Values: values,
		Detail: func(ctx context.Context, source view.Source) (string, error) {
			if b.Encrypted {
				return "This backup is encrypted. To list its contents, run this command, and add --identity if it was encrypted with a key: " + folder.Command("get", b.Name), nil
			}
			summary, err := folder.Verify(ctx, b.Name, archive.Keys{}, nil)
			if err != nil {
				return "", err
			}
			var text strings.Builder
			err = describe(&text, address, summary, source.Now)
			return text.String(), err
		},
	}
}
