package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// Draft is a backup that is being written, and has no name yet.
type Draft struct {
	folder    *Folder
	name      string
	overwrite bool
	receipted bool
	staged    *os.File
}

// NameFor names the backup of a series that is made at some time.
func NameFor(series string, at time.Time, encrypted bool) string {
	name := series + "-" + at.UTC().Format("20060102T150405Z") + ".tar.gz"
	if encrypted {
		name += ".age"
	}
	return name
}

// incompleteName keeps the extensions last, so that tools still know the file.
func incompleteName(name string) string {
	for _, extension := range []string{".tar.gz.age", ".tgz.age", ".tar.gz", ".tgz", ".age"} {
		if stem, ok := strings.CutSuffix(name, extension); ok {
			return stem + ".incomplete" + extension
		}
	}
	return name + ".incomplete"
}

// Begin fails early if the name is taken or the folder cannot be reached.
// A file on disk that the user named stands alone. All other backups get a receipt.
func (f *Folder) Begin(ctx context.Context, name string, userNamed, overwrite bool) (*Draft, error) {
	if strings.HasSuffix(name, receiptSuffix) {
		return nil, fmt.Errorf("names that end in %s are kept for receipts; choose another", receiptSuffix)
	}
	_, onDisk := f.backend.(disk)
	d := &Draft{folder: f, name: name, overwrite: overwrite, receipted: !userNamed || !onDisk}
	switch _, err := f.backend.stat(ctx, name); {
	case err == nil && !overwrite:
		return nil, d.taken()
	case err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
		// Credentials that may only write are good enough.
		return nil, err
	}
	var err error
	if d.staged, err = f.backend.stage(); err != nil {
		return nil, fmt.Errorf("write %s: %w", f.Address(name), err)
	}
	return d, nil
}

func (d *Draft) taken() error {
	return fmt.Errorf("%s exists; choose another name, or pass --overwrite", d.folder.Address(d.name))
}

func (d *Draft) Write(data []byte) (int, error) {
	n, err := d.staged.Write(data)
	if err != nil {
		err = fmt.Errorf("%w; nothing was stored, so make room and try again", err)
	}
	return n, err
}

// Commit names the backup, and returns that name. An incomplete one never gets the name that was asked for.
func (d *Draft) Commit(ctx context.Context, summary *archive.Summary) (string, error) {
	b, name, overwrite := d.folder.backend, d.name, d.overwrite
	if len(summary.Missing) > 0 {
		name, overwrite = incompleteName(name), true
	}
	// A receipt of an earlier file of this name would make the new one look damaged.
	if _, err := b.stat(ctx, name); overwrite || errors.Is(err, fs.ErrNotExist) {
		if err := ignoreAbsence(b.remove(ctx, name+receiptSuffix)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return "", err
		}
	}
	if err := b.publish(ctx, d.staged, name, overwrite); errors.Is(err, fs.ErrExist) {
		return "", d.taken()
	} else if err != nil {
		return "", err
	}
	if !d.receipted {
		return name, nil
	}
	if err := d.folder.writeReceipt(ctx, name, summary); err != nil {
		return "", fmt.Errorf("%s is stored, but its receipt is not: %w", b.address(name), err)
	}
	return name, nil
}

// Discard removes what is left of the draft. It does no harm after Commit.
func (d *Draft) Discard() { discard(d.staged) }

func discard(staged *os.File) {
	_ = staged.Close()
	_ = os.Remove(staged.Name())
}

func (f *Folder) writeReceipt(ctx context.Context, name string, summary *archive.Summary) error {
	staged, err := f.backend.stage()
	if err != nil {
		return err
	}
	defer discard(staged)
	if err := json.NewEncoder(staged).Encode(receiptOf(summary)); err != nil {
		return err
	}
	return f.backend.publish(ctx, staged, name+receiptSuffix, true)
}
