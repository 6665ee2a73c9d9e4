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

const (
	receiptSuffix = ".receipt"
	// readers is how many files a listing reads at once.
	readers = 8
)

// State is how far a backup can be relied on.
type State string

// The states.
const (
	Complete   State = "Complete"
	Incomplete State = "Incomplete"
	Damaged    State = "Damaged"
	// Locked: it has no receipt, and opening it takes a key, a permission or a newer release.
	Locked State = "Locked"
	// Unknown: it is Velero's, and can be read, but does not record whether it is complete.
	Unknown State = "Unknown"
)

// Usable reports whether nothing is known to be wrong with the backup.
func (s State) Usable() bool { return s == Complete || s == Unknown }

// Receipt lies beside a backup, and lets it be listed and pruned without its key. It names no object.
type Receipt struct {
	Series    string    `json:"series"`
	Cluster   string    `json:"cluster,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	State     State     `json:"state"`
	Objects   int       `json:"objects"`
	// Empty says that it holds only what a new namespace has.
	Empty     bool   `json:"empty,omitempty"`
	Encrypted bool   `json:"encrypted"`
	Size      int64  `json:"size"`
	SHA256    string `json:"sha256"`
}

func receiptOf(s *archive.Summary) Receipt {
	r := Receipt{s.Series, s.Cluster, s.CreatedAt, Complete, s.Objects, s.Empty(), s.Encrypted, s.Size, s.SHA256}
	if s.Velero {
		r.State = Unknown
	} else if len(s.Missing) > 0 {
		r.State = Incomplete
	}
	return r
}

// Backup is one line of a listing. Its Series is empty if it is Velero's, or could not be read.
type Backup struct {
	Name string `json:"name"`
	Receipt
	// ShrunkFrom names the earlier backup than which it is much smaller.
	ShrunkFrom string `json:"shrunkFrom,omitempty"`
}

// Listing is what a folder holds.
type Listing struct {
	// Backups is sorted, newest first.
	Backups []Backup `json:"backups"`
	Folders []string `json:"folders,omitempty"`
	// Drafts names the files of backups that are being written, or whose writer was killed.
	Drafts []string `json:"drafts,omitempty"`
}

// List reads in full only the backups that have no receipt.
func (f *Folder) List(ctx context.Context, keys archive.Keys) (Listing, error) {
	files, err := f.backend.list(ctx)
	if err != nil {
		return Listing{}, err
	}
	var listing Listing
	for _, one := range files {
		switch {
		case strings.HasSuffix(one.name, "/"):
			listing.Folders = append(listing.Folders, one.name)
		case isDraft(one.name):
			listing.Drafts = append(listing.Drafts, one.name)
		}
	}
	listing.Backups, err = f.backupsAmong(ctx, files, keys)
	markShrunk(listing.Backups)
	return listing, err
}

func (f *Folder) backupsAmong(ctx context.Context, files []file, keys archive.Keys) ([]Backup, error) {
	names := map[string]bool{}
	for _, one := range files {
		names[one.name] = true
	}
	backups := make([]Backup, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	turns := make(chan struct{}, readers)
	if keys.Passphrase != nil {
		// It costs 256 MiB for each file, so those that must be read take turns.
		turns = make(chan struct{}, 1)
	}
	for i, one := range files {
		group.Go(func() (err error) {
			if names[one.name+receiptSuffix] {
				backups[i], err = f.describe(ctx, one, keys)
			} else if slices.ContainsFunc([]string{".tar.gz", ".tgz", ".age"}, func(suffix string) bool { return strings.HasSuffix(one.name, suffix) }) {
				turns <- struct{}{}
				backups[i], err = f.inspect(ctx, one, keys)
				<-turns
			}
			return ignoreOtherFiles(err)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	backups = slices.DeleteFunc(backups, func(b Backup) bool { return b.Name == "" })
	slices.SortFunc(backups, func(a, b Backup) int { return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.Name, a.Name)) })
	return backups, nil
}

func ignoreOtherFiles(err error) error {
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
	return Backup{Name: one.name, Receipt: receipt}, nil
}

func (f *Folder) inspect(ctx context.Context, one file, keys archive.Keys) (Backup, error) {
	receipt, err := f.summarise(ctx, one, keys)
	unread := Backup{Name: one.name, Receipt: Receipt{CreatedAt: one.modified.UTC(), State: Damaged, Size: one.size}}
	var remote *failure
	var local *fs.PathError
	switch {
	case err == nil:
		return Backup{Name: one.name, Receipt: receipt}, nil
	case errors.Is(err, archive.ErrNoKey), errors.Is(err, archive.ErrWrongKey):
		unread.State, unread.Encrypted = Locked, true
	case errors.Is(err, archive.ErrNewerFormat), errors.Is(err, fs.ErrPermission):
		unread.State = Locked
	case ctx.Err() != nil, errors.As(err, &remote), errors.As(err, &local), ignoreOtherFiles(err) == nil:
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
		err = fmt.Errorf("%w: it does not match the checksum in %s; if you replaced the backup on purpose, delete that receipt", archive.ErrDamaged, name+receiptSuffix)
	}
	return err
}

// intact reads a backup back and compares its checksum, which takes no key.
func (f *Folder) intact(ctx context.Context, name, sum string) (bool, error) {
	in, err := f.Read(ctx, name)
	if err != nil {
		return false, err
	}
	defer in.Close() //nolint:errcheck // only read
	hash := sha256.New()
	_, err = io.Copy(hash, in)
	return hex.EncodeToString(hash.Sum(nil)) == sum, err
}
