package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

const receiptSuffix = ".receipt"

// State is how far a backup can be relied on.
type State string

// The states.
const (
	Complete   State = "Complete"
	Incomplete State = "Incomplete"
	Damaged    State = "Damaged"
	// Locked: it has no receipt, and opening it takes a key, a permission or a newer release.
	Locked State = "Locked"
)

// Receipt lies beside a backup, and lets it be listed and pruned without its key. It names no object.
type Receipt struct {
	Series    string    `json:"series"`
	Cluster   string    `json:"cluster,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	State     State     `json:"state"`
	Objects   int       `json:"objects"`
	Encrypted bool      `json:"encrypted"`
	Size      int64     `json:"size"`
	SHA256    string    `json:"sha256"`
}

func receiptOf(s *archive.Summary) Receipt {
	r := Receipt{s.Series, s.Cluster, s.CreatedAt, Complete, s.Objects, s.Encrypted, s.Size, s.SHA256}
	if len(s.Missing) > 0 {
		r.State = Incomplete
	}
	return r
}

// Backup is one line of a listing. Its Series is empty if it is Velero's, or could not be read.
type Backup struct {
	Name string `json:"name"`
	Receipt
}

// List returns the backups of the folder, newest first. It reads in full only those that have no receipt.
func (f *Folder) List(ctx context.Context, keys archive.Keys) ([]Backup, error) {
	files, err := f.backend.list(ctx)
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, one := range files {
		names[one.name] = true
	}
	backups := make([]Backup, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	// A passphrase costs 256 MiB for each file, so those that must be read take turns.
	var bare []int
	for i, one := range files {
		if names[one.name+receiptSuffix] {
			group.Go(func() (err error) {
				backups[i], err = f.describe(ctx, one, keys)
				return ignoreStrangers(err)
			})
		} else if slices.ContainsFunc([]string{".tar.gz", ".tgz", ".age"}, func(suffix string) bool { return strings.HasSuffix(one.name, suffix) }) {
			bare = append(bare, i)
		}
	}
	group.Go(func() (err error) {
		for _, i := range bare {
			if backups[i], err = f.inspect(ctx, files[i], keys); ignoreStrangers(err) != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	backups = slices.DeleteFunc(backups, func(b Backup) bool { return b.Name == "" })
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.Name, a.Name)) })
	return backups, nil
}

func ignoreStrangers(err error) error {
	if errors.Is(err, archive.ErrNoBackup) {
		return nil
	}
	return ignoreAbsence(err)
}

// Describe is List for one name. It fails for a file that is no backup.
func (f *Folder) Describe(ctx context.Context, name string) (Backup, error) {
	found, err := f.backend.stat(ctx, name)
	if err != nil {
		return Backup{}, f.explainAbsence(name, err)
	}
	return f.describe(ctx, found, archive.Keys{})
}

func (f *Folder) describe(ctx context.Context, one file, keys archive.Keys) (Backup, error) {
	receipt, found, err := f.readReceipt(ctx, one.name)
	switch {
	case err != nil:
		return Backup{}, err
	case !found:
		return f.inspect(ctx, one, keys)
	case receipt.Size != one.size:
		receipt.State, receipt.Size = Damaged, one.size
	}
	return Backup{one.name, receipt}, nil
}

func (f *Folder) inspect(ctx context.Context, one file, keys archive.Keys) (Backup, error) {
	summary, err := f.Verify(ctx, one.name, keys, nil)
	unread := Backup{one.name, Receipt{CreatedAt: one.modified.UTC(), State: Damaged, Size: one.size}}
	var remote *failure
	var local *fs.PathError
	switch {
	case err == nil:
		return Backup{one.name, receiptOf(summary)}, nil
	case errors.Is(err, archive.ErrNoKey), errors.Is(err, archive.ErrWrongKey):
		unread.State, unread.Encrypted = Locked, true
	case errors.Is(err, archive.ErrNewerFormat), errors.Is(err, fs.ErrPermission):
		unread.State = Locked
	case ctx.Err() != nil, errors.As(err, &remote), errors.As(err, &local), ignoreStrangers(err) == nil:
		return Backup{}, err
	}
	return unread, nil
}

// readReceipt takes one that cannot be understood or may not be read for none: the backup itself is what counts.
func (f *Folder) readReceipt(ctx context.Context, name string) (receipt Receipt, found bool, err error) {
	in, err := f.backend.open(ctx, name+receiptSuffix)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return receipt, false, nil
	} else if err != nil {
		return receipt, false, err
	}
	defer in.Close() //nolint:errcheck // only read
	data, err := io.ReadAll(io.LimitReader(in, 64<<10))
	return receipt, json.Unmarshal(data, &receipt) == nil && receipt.SHA256 != "", err
}

func (f *Folder) checkReceipt(ctx context.Context, name, sum string) error {
	receipt, found, err := f.readReceipt(ctx, name)
	if err == nil && found && receipt.SHA256 != sum {
		err = fmt.Errorf("%w: it is not the file that %s describes; if you replaced it on purpose, delete that receipt", archive.ErrDamaged, name+receiptSuffix)
	}
	return err
}

// intact reads a backup back and compares its checksum, which takes no key.
func (f *Folder) intact(ctx context.Context, b Backup) (bool, error) {
	in, err := f.Read(ctx, b.Name)
	if err != nil {
		return false, err
	}
	defer in.Close() //nolint:errcheck // only read
	hash := sha256.New()
	_, err = io.Copy(hash, in)
	return hex.EncodeToString(hash.Sum(nil)) == b.SHA256, err
}

// Latest names the newest complete backup of a series, or of the only one if that is empty.
func (f *Folder) Latest(ctx context.Context, series string, keys archive.Keys) (string, error) {
	backups, err := f.List(ctx, keys)
	if err != nil {
		return "", err
	}
	backups = slices.DeleteFunc(backups, func(b Backup) bool { return b.State != Complete || (series != "" && b.Series != series) })
	if len(backups) == 0 {
		return "", fmt.Errorf("%s holds no complete backup%s; see kubectl grove backup list %[1]s", f.Address(""), ofSeries(series))
	}
	if i := slices.IndexFunc(backups, func(b Backup) bool { return b.Series != backups[0].Series }); i >= 0 {
		return "", fmt.Errorf("%s holds several series, such as %q and %q; choose one with --series, or name a backup", f.Address(""), backups[0].Series, backups[i].Series)
	}
	if slices.ContainsFunc(backups, func(b Backup) bool { return b.Cluster != backups[0].Cluster }) {
		return "", fmt.Errorf("%s holds backups%s from several clusters; name one from kubectl grove backup list %[1]s -o yaml", f.Address(""), ofSeries(backups[0].Series))
	}
	return backups[0].Name, nil
}

func ofSeries(series string) string {
	if series == "" {
		return ""
	}
	return " of series " + series
}
