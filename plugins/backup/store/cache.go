package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// summarise reads a backup that has no receipt. It keeps one in the user's cache, so that the next listing need only
// compare the file's checksum, which is a hundred times less work. A cache that fails costs only that gain.
func (f *Folder) summarise(ctx context.Context, one file, keys archive.Keys) (Receipt, error) {
	dir, noCache := os.UserCacheDir()
	cache := &Folder{backend: disk(filepath.Join(dir, "kubectl-grove", "receipts"))}
	entry := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, one.name, "/", one.size)))
	if noCache == nil {
		if receipt, found, _ := cache.readReceipt(ctx, entry); found {
			if same, _ := f.intact(ctx, one.name, receipt.SHA256); same {
				return receipt, nil
			}
		}
	}
	summary, err := f.Verify(ctx, one.name, keys, nil)
	if err != nil {
		return Receipt{}, err
	}
	// What took a key to read is not written down in clear.
	if noCache == nil && !summary.Encrypted {
		_ = cache.writeReceipt(ctx, entry, summary)
	}
	return receiptOf(summary), nil
}
