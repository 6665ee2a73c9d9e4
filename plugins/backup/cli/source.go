package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/backup/archive"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/store"
)

// source is the flags that find and open backups.
type source struct {
	host           root.Host
	store          store.Options
	series         string
	identities     []string
	passphraseFile string
	// onlyLooks lets a folder stand for a backup that is empty or has shrunk, with a warning.
	onlyLooks bool
	salvage   bool
	// chosenFrom is the folder whose newest backup was taken, or nil.
	chosenFrom *store.Folder
}

// newSource takes a seriesUsage from the commands that load no objects, and so have nothing to salvage.
func newSource(host root.Host, cmd *cobra.Command, seriesUsage string) *source {
	s := &source{host: host}
	flags := cmd.Flags()
	s.store.AddFlags(flags)
	flags.StringVar(&s.series, "series", "", cmp.Or(seriesUsage, "when SRC is a folder, use the newest complete backup of this series"))
	flags.StringArrayVarP(&s.identities, "identity", "i", nil, "decrypt with the age private keys in this file; may be repeated")
	flags.StringVar(&s.passphraseFile, "passphrase-file", "", "decrypt with the passphrase in this file (default: $"+envPassphrase+", or a prompt)")
	if seriesUsage == "" {
		flags.BoolVar(&s.salvage, "salvage", false, "recover the objects that are still readable in a damaged backup; the result counts as incomplete")
	}
	return s
}

// keys reads the files that were named. With ask, a passphrase that is needed and not given is asked for, once.
func (s *source) keys(ctx context.Context, ask bool) (keys archive.Keys, err error) {
	for _, path := range s.identities {
		identities, err := archive.ReadIdentities(path)
		if err != nil {
			return keys, fmt.Errorf("--identity: %w", err)
		}
		keys.Identities = append(keys.Identities, identities...)
	}
	passphrase := os.Getenv(envPassphrase)
	if s.passphraseFile != "" {
		if passphrase, err = archive.ReadPassphrase(s.passphraseFile); err != nil {
			return keys, fmt.Errorf("--passphrase-file: %w", err)
		}
	}
	switch _, isTerminal := terminalOf(s.host); {
	case passphrase != "":
		keys.Passphrase = func() (string, error) { return passphrase, nil }
	case ask && isTerminal:
		keys.Passphrase = sync.OnceValues(func() (string, error) { return askPassphrase(ctx, s.host, "Passphrase: ") })
	}
	return keys, nil
}

// find takes a folder for its newest complete backup.
func (s *source) find(ctx context.Context, address string, keys archive.Keys) (*store.Folder, string, error) {
	folder, name, err := store.Open(ctx, address, s.store)
	if err != nil || name != "" {
		return folder, name, err
	}
	latest, err := folder.Latest(ctx, s.series, keys)
	if err != nil {
		return nil, "", err
	}
	if warning := folder.SizeWarning(latest.Backup); warning != "" {
		if !s.onlyLooks {
			return nil, "", madeTooLate(folder, warning)
		}
		s.host.Warn(warning)
	}
	s.host.Note("Using %s, the newest complete backup.", folder.Address(latest.Name))
	if newer := latest.PassedOver; len(newer) > 0 {
		s.host.Warn(fmt.Sprintf("skipped %s, such as %s (%s); see %s", view.Plural(len(newer), "newer backup"), newer[0].Name, newer[0].State, folder.Command("list", "")))
	}
	s.chosenFrom = folder
	return folder, latest.Name, nil
}

func madeTooLate(folder *store.Folder, warning string) error {
	return fmt.Errorf("the newest backup may have been made after objects were lost: %s; name the backup that you want, which you can find with %s", warning, folder.Command("list", ""))
}

// checkNamespaces refuses a folder's newest backup if a namespace that the user named is empty in it. Its size would not show that.
func (s *source) checkNamespaces(contents *archive.Contents, names []string) error {
	for _, name := range names {
		own := func(entry *archive.Entry) bool {
			return entry.Namespace == name && (entry.Resource != object.ServiceAccounts || entry.Name != "default")
		}
		if s.chosenFrom != nil && !object.IsGlob(name) && !slices.ContainsFunc(contents.Entries, own) {
			return madeTooLate(s.chosenFrom, "it holds nothing in namespace "+name)
		}
	}
	return nil
}

// verify reads a backup to its end, and returns its full address.
func (s *source) verify(ctx context.Context, address string, keys archive.Keys, visit archive.Visitor) (*archive.Summary, string, error) {
	if address == stream {
		summary, err := archive.Read(ctx, s.host.Stdin(), keys, visit)
		return summary, "standard input", err
	}
	folder, name, err := s.find(ctx, address, keys)
	if err != nil {
		return nil, "", err
	}
	summary, err := folder.Verify(ctx, name, keys, visit)
	return summary, folder.Address(name), err
}

// fewEntries take so little memory that time matters more.
const fewEntries = 20_000

// load verifies a backup, and keeps its objects until they are closed.
func (s *source) load(ctx context.Context, address string, keys archive.Keys) (contents *archive.Contents, err error) {
	// What is kept of each object lives to the end, and by default the heap would grow to twice that.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
		defer func() {
			// A small heap would then be collected all the time, for nothing.
			if err == nil && len(contents.Entries) <= fewEntries {
				debug.SetGCPercent(300)
			}
		}()
	}
	if s.salvage {
		if contents, err = s.loadDamaged(ctx, address, keys); err == nil {
			s.host.Warn(contents.Damage...)
		}
		return contents, err
	}
	if address == stream {
		return archive.Load(ctx, s.host.Stdin(), keys, registry(s.host))
	}
	folder, name, err := s.find(ctx, address, keys)
	if err != nil {
		return nil, err
	}
	return folder.Load(ctx, name, keys, registry(s.host))
}

func (s *source) loadDamaged(ctx context.Context, address string, keys archive.Keys) (*archive.Contents, error) {
	if address == stream {
		return archive.Salvage(ctx, s.host.Stdin(), keys, registry(s.host))
	}
	folder, name, err := store.Open(ctx, address, s.store)
	switch {
	case err != nil:
		return nil, err
	case name == "":
		return nil, fmt.Errorf("--salvage takes one backup, and %s is a folder; pick a backup from %s", address, folder.Command("list", ""))
	}
	in, err := folder.Read(ctx, name)
	if err != nil {
		return nil, err
	}
	defer in.Close() //nolint:errcheck // only read
	return archive.Salvage(ctx, in, keys, registry(s.host))
}
