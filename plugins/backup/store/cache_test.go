package store

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

func TestABackupWithoutAReceiptIsUnpackedOnlyOnce(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	cache, err := os.UserCacheDir()
	must(t, err)
	folder, err := OpenFolder(t.Context(), t.TempDir(), Options{})
	must(t, err)
	released, err := os.ReadFile("../archive/testdata/format-1.tar.gz")
	must(t, err)
	must(t, os.WriteFile(folder.Address("a.tar.gz"), released, 0o600))
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	var sealed bytes.Buffer
	w, err := archive.NewWriter(&sealed, archive.Header{Series: "sealed"}, []age.Recipient{identity.Recipient()})
	must(t, err)
	_, err = w.Close(nil)
	must(t, err)
	must(t, os.WriteFile(folder.Address("b.age"), sealed.Bytes(), 0o600))
	lists := func(want string, identities ...age.Identity) {
		t.Helper()
		listing, err := folder.List(t.Context(), archive.Keys{Identities: identities})
		must(t, err)
		got := map[string]string{}
		for _, b := range listing.Backups {
			got[b.Name] = b.Series + "/" + string(b.State)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	lists("map[a.tar.gz:team/Complete b.age:sealed/Complete]", identity)

	entries, err := filepath.Glob(filepath.Join(cache, "kubectl-grove", "receipts", "*"))
	if err != nil || len(entries) != 1 {
		t.Fatalf("the cache holds %q, and should hold only the unencrypted backup's receipt: %v", entries, err)
	}
	receipt, err := os.ReadFile(entries[0])
	must(t, err)
	must(t, os.WriteFile(entries[0], bytes.Replace(receipt, []byte(`"team"`), []byte(`"cached"`), 1), 0o600))
	lists("map[a.tar.gz:cached/Complete b.age:/Locked]")

	// Rot that keeps the name and the size.
	rotten := bytes.Clone(released)
	rotten[len(rotten)/2]++
	must(t, os.WriteFile(folder.Address("a.tar.gz"), rotten, 0o600))
	lists("map[a.tar.gz:/Damaged b.age:/Locked]")

	must(t, os.WriteFile(folder.Address("a.tar.gz"), released, 0o600))
	must(t, os.WriteFile(entries[0], receipt[:len(receipt)/2], 0o600))
	lists("map[a.tar.gz:team/Complete b.age:/Locked]")
	t.Setenv("HOME", folder.Address("a.tar.gz"))
	lists("map[a.tar.gz:team/Complete b.age:/Locked]")
}
