package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/backup/archive"
)

// TestMain keeps the listings out of the user's cache.
func TestMain(m *testing.M) {
	if err := errors.Join(os.Unsetenv("HOME"), os.Unsetenv("XDG_CACHE_HOME")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func today() time.Time { return time.Date(2026, 3, 31, 0, 0, 0, 0, time.UTC) }

// history reads words such as a3 or b10-, newest first: a series, an age in days, and - if incomplete or ! if damaged.
// A backup has 100 objects, or 50 with h, 49 with s, or 60 and an empty namespace with e. With x it is encrypted.
func history(words string) []Backup {
	var backups []Backup
	for _, word := range strings.Fields(words) {
		var days time.Duration
		_, _ = fmt.Sscanf(word[1:], "%d", &days)
		mark := word[len(word)-1]
		b := Backup{Name: word, Receipt: Receipt{
			Series: strings.Trim(word[:1], "?"), CreatedAt: today().Add(-days * day), State: cmp.Or(map[byte]State{'-': Incomplete, '!': Damaged}[mark], Complete),
			Objects: cmp.Or(map[byte]int{'h': 50, 's': 49, 'e': 60}[mark], 100), Empty: mark == 'e', Encrypted: mark == 'x',
		}}
		backups = append(backups, b)
	}
	return backups
}

func names(backups []Backup) string {
	var words []string
	for _, b := range backups {
		words = append(words, b.Name)
	}
	return strings.Join(words, " ")
}

func expire(rules Retention, backups []Backup) (expired []Backup) {
	for _, e := range rules.Expired(backups, today()) {
		expired = append(expired, e.Backup)
	}
	return expired
}

// Today is a Tuesday, and the last day of March.
func TestRetention(t *testing.T) {
	week := Age(7 * day)
	for name, tc := range map[string]struct {
		rules     Retention
		all, want string
	}{
		"by count":                     {Retention{Keep: 2}, "a1 a2 a3 a4", "a3 a4"},
		"by age":                       {Retention{OlderThan: week}, "a1 a6 a7 a9", "a7 a9"},
		"either rule keeps":            {Retention{Keep: 2, OlderThan: week}, "a1 a2 a3 a9 b10 b11 b12", "a9 b12"},
		"the last good one never goes": {Retention{OlderThan: week}, "a20- a30! a40 a50", "a50"},
		"bad ones do not count":        {Retention{Keep: 2}, "a1- a2 a3! a4 a5- a6", "a5- a6"},
		"without a good one all stay":  {Retention{Keep: 1}, "a1- a2- a3!", ""},
		"strangers stay":               {Retention{Keep: 1}, "?1 ?2 ?3", ""},
		"days that have a backup":      {Retention{Daily: 2}, "a1 a1h a5 a5h a6", "a1h a5h a6"},
		"weeks start on Monday":        {Retention{Weekly: 2}, "a0 a1 a2 a8 a9", "a1 a8 a9"},
		"months":                       {Retention{Monthly: 2}, "a0 a30 a31 a32 a70", "a30 a32 a70"},
		"tiers overlap":                {Retention{Daily: 2, Weekly: 2, Monthly: 2}, "a0 a1 a2 a3 a31 a32", "a3 a32"},
		"a bad one fills no tier":      {Retention{Daily: 2}, "a0 a1- a2 a3", "a1- a3"},
		"half the size replaces":       {Retention{Keep: 1}, "a1h a2", "a2"},
		"less than half does not":      {Retention{Keep: 2}, "a1s a2s a3s a4 a5 a6", "a3s a6"},
		"nor does an empty one":        {Retention{OlderThan: week}, "a1e a8e a9", "a8e"},
		"nor one that itself goes":     {Retention{Keep: 1}, "a1s a2h a3", "a2h"},
		"nor a clear one":              {Retention{Keep: 1}, "a1 a2 a3x a4x", "a2 a4x"},
		"the size is back":             {Retention{Keep: 1}, "a1 a2s a3", "a2s a3"},
		"by force":                     {Retention{Keep: 1, Force: true}, "a1e a2 a3x", "a2 a3x"},
		"force is no rule":             {Retention{Force: true}, "a1 a2", ""},
		"no rule":                      {Retention{}, "a1 a2", ""},
	} {
		if got := names(expire(tc.rules, history(tc.all))); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhateverGoesHasAGoodSuccessor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var words string
		for i, kind := range rapid.SliceOfN(rapid.SampledFrom([]string{"a%d", "a%d-", "a%d!", "a%dh", "a%ds", "a%de", "a%dx", "b%d", "b%d-"}), 0, 12).Draw(t, "kinds") {
			words += " " + fmt.Sprintf(kind, 3*i)
		}
		few := rapid.IntRange(0, 3)
		rules := Retention{
			Keep: few.Draw(t, "keep"), Daily: few.Draw(t, "daily"), Weekly: few.Draw(t, "weekly"), Monthly: few.Draw(t, "monthly"),
			OlderThan: Age(time.Duration(rapid.IntRange(0, 12).Draw(t, "days")) * day),
		}
		all := history(words)
		expired := expire(rules, all)
		kept := slices.DeleteFunc(all, func(b Backup) bool { return slices.Contains(expired, b) })
		for _, gone := range expired {
			if !slices.ContainsFunc(kept, func(b Backup) bool {
				return b.Series == gone.Series && b.State == Complete && b.CreatedAt.After(gone.CreatedAt) &&
					2*b.Objects >= gone.Objects && (!b.Empty || gone.Objects <= b.Objects) && (b.Encrypted || !gone.Encrypted)
			}) {
				t.Fatalf("%s goes, and only %s stay", gone.Name, names(kept))
			}
		}
		if again := expire(rules, kept); len(again) > 0 {
			t.Fatalf("a second prune takes %s", names(again))
		}
	})
}

// save stores an encrypted backup, whose key nobody keeps.
func save(t *testing.T, folder *Folder, name string, days time.Duration, missing ...string) (string, error) {
	t.Helper()
	draft, err := folder.Begin(t.Context(), name, false, false)
	if err != nil {
		return "", err
	}
	defer draft.Discard()
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	w, err := archive.NewWriter(draft, archive.Header{Series: "a", CreatedAt: today().Add(-days * day)}, []age.Recipient{identity.Recipient()})
	must(t, err)
	summary, err := w.Close(missing)
	must(t, err)
	if _, err := os.Stat(folder.Address(name)); err == nil {
		t.Errorf("%s appeared before it was committed", name)
	}
	return draft.Commit(t.Context(), summary)
}

func TestFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	folder, err := OpenFolder(t.Context(), dir, Options{})
	must(t, err)
	for i, name := range []string{"1.age", "2.age", "3.age"} {
		_, err := save(t, folder, name, time.Duration(i+1))
		must(t, err)
	}
	if name, err := save(t, folder, "0.age", 0, "secrets"); name != "0.incomplete.age" {
		t.Errorf("an incomplete backup was stored as %q: %v", name, err)
	}
	if _, err := save(t, folder, "1.age", 0); err == nil || !strings.Contains(err.Error(), "--overwrite") {
		t.Errorf("a name was taken twice: %v", err)
	}
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	must(t, err)
	for _, path := range append(files, dir) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 || len(files) != 8 {
			t.Errorf("%s, one of %d, is not private: %v, %v", path, len(files), info.Mode(), err)
		}
	}
	must(t, os.WriteFile(filepath.Join(dir, "holiday.tar.gz"), []byte("no backup at all"), 0o600))
	if latest, err := folder.Latest(t.Context(), "", archive.Keys{}); latest.Name != "1.age" || names(latest.PassedOver) != "0.incomplete.age" {
		t.Errorf("the latest is %+v: %v", latest, err)
	}

	// Rot that keeps the size shows only when the file is read back.
	rotten, err := os.ReadFile(folder.Address("1.age"))
	must(t, err)
	rotten[len(rotten)-1]++
	must(t, os.WriteFile(folder.Address("1.age"), rotten, 0o600))
	plan, err := folder.PlanPrune(t.Context(), "", Retention{Keep: 1}, archive.Keys{}, today())
	must(t, err)
	if names(plan.Expired) != "3.age" || names(plan.Unusable) != "1.age" {
		t.Errorf("got %+v", plan)
	}

	must(t, folder.Delete(t.Context(), "3.age"))
	must(t, os.Truncate(folder.Address("1.age"), 10))
	must(t, os.Remove(folder.Address("2.age"+receiptSuffix)))
	listing, err := folder.List(t.Context(), archive.Keys{})
	must(t, err)
	states := map[string]State{}
	for _, b := range listing.Backups {
		states[b.Name] = b.State
	}
	if got, want := fmt.Sprint(states), "map[0.incomplete.age:Incomplete 1.age:Damaged 2.age:Locked]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSuccession(t *testing.T) {
	folder, err := OpenFolder(t.Context(), t.TempDir(), Options{})
	must(t, err)
	put := func(name, cluster string, days time.Duration, missing ...string) (string, *archive.Summary) {
		header := archive.Header{Series: "a", Cluster: cluster, CreatedAt: today().Add(-days * day)}
		draft, err := folder.Begin(t.Context(), cmp.Or(name, NameFor("a", header.CreatedAt, false)), name != "", false)
		must(t, err)
		defer draft.Discard()
		w, err := archive.NewWriter(draft, header, nil)
		must(t, err)
		summary, err := w.Close(missing)
		must(t, err)
		name, err = draft.Commit(t.Context(), summary)
		must(t, err)
		return name, summary
	}
	put("", "ours", -1)
	own, summary := put("", "ours", 0)
	put("before-upgrade.tar.gz", "ours", 1)
	older, _ := put("", "ours", 2)
	incomplete, _ := put("", "ours", 3, "secrets")
	put("", "theirs", 4)
	theirOlder, _ := put("", "theirs", 5)
	put("", "", 6)

	plan, err := folder.PlanSuccession(t.Context(), own, summary, Retention{Keep: 1}, today())
	if got, want := names(plan.Expired), older+" "+incomplete; err != nil || got != want {
		t.Errorf("after a backup: got %q, %v; want %q", got, err, want)
	}
	plan, err = folder.PlanPrune(t.Context(), "a", Retention{Keep: 1}, archive.Keys{}, today())
	if got, want := names(plan.Expired), own+" before-upgrade.tar.gz "+older+" "+incomplete+" "+theirOlder; err != nil || got != want {
		t.Errorf("on request: got %q, %v; want %q", got, err, want)
	}
	if latest, err := folder.Latest(t.Context(), "a", archive.Keys{}); err == nil || !strings.Contains(err.Error(), "several clusters") {
		t.Errorf("the latest: got %q, %v", latest.Name, err)
	}
}

// Every night prunes, so a tier must not lose the backup that a later month or week will need.
func TestTiersOverAYearOfNights(t *testing.T) {
	rules := Retention{Daily: 3, Weekly: 2, Monthly: 3}
	var kept []Backup
	for days := 365; days >= 0; days-- {
		kept = append(history(fmt.Sprint("a", days)), kept...)
		expired := expire(rules, kept)
		kept = slices.DeleteFunc(kept, func(b Backup) bool { return slices.Contains(expired, b) })
	}
	if got, want := names(kept), "a0 a1 a2 a31 a59"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestShrunkGoesByTheLastFullBackup(t *testing.T) {
	for all, want := range map[string]string{"a1s a2s a3- a4": "a4", "a1s a2h a3": "", "a1 a2s a3": "", "a1s b2": "", "a1e a2": "a2"} {
		backups := history(all)
		if markShrunk(backups); backups[0].ShrunkFrom != want {
			t.Errorf("%s: got %q, want %q", all, backups[0].ShrunkFrom, want)
		}
	}
}

func TestAge(t *testing.T) {
	for text, want := range map[string]string{"30d": "30d", "48h": "2d", "90m": "1h30m0s", "0d": "", "-1d": "", "d": "", "30": "", "999999999d": ""} {
		var a Age
		if err := a.Set(text); a.String() != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", text, a.String(), err)
		}
	}
}

// Velero also uploads the tarball of a backup that has partly failed.
func TestVelerosTarballIsNotListedAsComplete(t *testing.T) {
	const version = "1.1.0\n"
	var file bytes.Buffer
	zip := gzip.NewWriter(&file)
	entries := tar.NewWriter(zip)
	must(t, entries.WriteHeader(&tar.Header{Name: "metadata/version", Size: int64(len(version))}))
	_, err := entries.Write([]byte(version))
	dir := t.TempDir()
	must(t, errors.Join(err, entries.Close(), zip.Close(), os.WriteFile(filepath.Join(dir, "team.tar.gz"), file.Bytes(), 0o600)))
	folder, err := OpenFolder(t.Context(), dir, Options{})
	must(t, err)
	if latest, err := folder.Latest(t.Context(), "", archive.Keys{}); latest.Name != "team.tar.gz" || latest.State != "Unknown" {
		t.Errorf("the latest is %+v: %v", latest, err)
	}
}
