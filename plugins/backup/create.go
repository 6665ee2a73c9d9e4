package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
	"github.com/kubectl-grove/grove/plugins/backup/archive"
	"github.com/kubectl-grove/grove/plugins/backup/capture"
	"github.com/kubectl-grove/grove/plugins/backup/cluster"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/store"
)

// Run is one backup in the making.
type Run struct {
	Request
	Client   *cluster.Client
	Registry object.Registry
	Now      time.Time
	// Passphrase takes the place of the request's file.
	Passphrase string
	// AskPassphrase, if set, is called if an object that holds secrets would be stored in clear.
	AskPassphrase func(holder object.Ref) (string, error)
	// NoEncrypt allows such objects to be stored in clear.
	NoEncrypt bool
	Overwrite bool
	// Progress, if set, sees each object as it is saved.
	Progress func(object.Ref)
	// Omit, if set, hears of what is left out, and why.
	Omit func(ref object.Ref, why string)
}

// Result is a backup that was written, complete or not.
type Result struct {
	// Address is empty for a stream.
	Address string `json:"address,omitempty"`
	*archive.Summary
	// LeftOut counts the objects that are never restored, or that a label excludes.
	LeftOut  int      `json:"leftOut"`
	Warnings []string `json:"warnings,omitempty"`
	// Pruned holds the addresses of the backups that it replaced, and of the stale drafts that it removed.
	Pruned []string `json:"pruned,omitempty"`
}

// To stores a backup at an address, and then prunes its series if it is complete.
// It returns a result whenever something was stored, and an error unless all went well.
func (r *Run) To(ctx context.Context, address string) (*Result, error) {
	folder, name, err := store.Open(ctx, address, r.Store)
	if err != nil {
		return nil, err
	}
	named := name != ""
	if named && !r.Retention.IsZero() {
		return nil, fmt.Errorf("--keep and --older-than prune a folder, but %s is a file; to save into a folder, end the destination with a slash", address)
	}
	catalog, recipients, err := r.prepare(ctx)
	switch {
	case err != nil:
		return nil, err
	case !named:
		name = store.NameFor(r.Series, r.Now, len(recipients) > 0)
	case strings.HasSuffix(name, ".age") && len(recipients) == 0:
		return nil, fmt.Errorf("%s ends in .age but would not be encrypted; give --recipient or a passphrase, or choose another name", address)
	}
	// First, since they may be what fills the disk.
	swept := sweep(ctx, folder, r.Now)
	draft, err := folder.Begin(ctx, name, named, r.Overwrite)
	if err != nil {
		return nil, err
	}
	defer draft.Discard()
	result, err := r.write(ctx, draft, catalog, recipients)
	if err != nil {
		return nil, err
	}
	if name, err = draft.Commit(ctx, result.Summary); err != nil {
		return nil, errors.Join(err, Lacks(result.Summary))
	}
	result.Address, result.Pruned = folder.Address(name), swept
	if err := Lacks(result.Summary); err != nil {
		return result, withRemedy(err)
	}
	return result, r.prune(ctx, folder, name, result)
}

// Stream writes a backup to out. After an error without a result, no reader accepts what was written.
func (r *Run) Stream(ctx context.Context, out io.Writer) (*Result, error) {
	catalog, recipients, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	result, err := r.write(ctx, out, catalog, recipients)
	if err != nil {
		return nil, err
	}
	return result, withRemedy(Lacks(result.Summary))
}

// DryRun makes a backup and stores nothing. It asks for no passphrase, and warns if the real run would need one.
func (r *Run) DryRun(ctx context.Context) (*Result, error) {
	dry := *r
	dry.NoEncrypt = true
	result, err := dry.Stream(ctx, io.Discard)
	if result != nil && !r.NoEncrypt {
		for _, caution := range secretCaution(result.Summary) {
			result.Warnings[slices.Index(result.Warnings, caution)] = "the backup would contain Secrets, so a real run needs --recipient, a passphrase or --no-encrypt"
		}
	}
	return result, err
}

// prepare settles which kinds are saved and who can open the backup, before anything is written.
func (r *Run) prepare(ctx context.Context) (*cluster.Catalog, []age.Recipient, error) {
	catalog, err := r.Client.Discover(ctx)
	if err != nil {
		return nil, nil, err
	}
	r.excludeCopiesOfSecrets(catalog)
	recipients, err := r.encryption(ctx, catalog)
	return catalog, recipients, err
}

func (r *Run) write(ctx context.Context, out io.Writer, catalog *cluster.Catalog, recipients []age.Recipient) (*Result, error) {
	identity, err := r.identity(ctx)
	if err != nil {
		return nil, err
	}
	writer, err := archive.NewWriter(out, archive.Header{
		Series: r.Series, Cluster: identity, CreatedAt: r.Now, Writer: version.String(), Kubernetes: catalog.Kubernetes, Selection: r.Selection,
	}, recipients)
	if err != nil {
		return nil, err
	}
	saved := 0
	walked, err := capture.Walk(ctx, r.Client, catalog, capture.Request{Selection: r.Selection, Registry: r.Registry, Omit: r.Omit, Visit: func(item object.Item) error {
		// A Secret may have been created since prepare looked.
		if len(recipients) == 0 && !r.NoEncrypt {
			if err := refuseSecrets(item); err != nil {
				return err
			}
		}
		if saved++; r.Progress != nil {
			r.Progress(item.Ref())
		}
		return writer.Add(item)
	}})
	switch {
	case err != nil:
		return nil, err
	case saved == 0 && len(walked.Missing) > 0:
		return nil, withRemedy(Lacks(&archive.Summary{Index: archive.Index{Missing: walked.Missing}}))
	case saved == 0:
		return nil, errors.New("nothing matches the selection, so no backup was made; check the namespace, --kinds and --selector")
	}
	summary, err := writer.Close(walked.Missing)
	if err != nil {
		return nil, err
	}
	return &Result{Summary: summary, LeftOut: walked.LeftOut, Warnings: append(walked.Warnings, Cautions(summary)...)}, nil
}

// identity is the UID of kube-system or, for a tenant who may not read that, of the first by name of the namespaces
// that are saved and can be read. It may be empty.
func (r *Run) identity(ctx context.Context) (string, error) {
	saved := slices.DeleteFunc(slices.Sorted(slices.Values(r.Namespaces)), object.IsGlob)
	for _, name := range append([]string{metav1.NamespaceSystem}, saved...) {
		namespace, err := r.Client.Get(ctx, &object.Type{Version: "v1", Resource: object.Namespaces, Kind: "Namespace"}, "", name)
		if err == nil {
			return string(namespace.GetUID()), nil
		}
		if !kube.Denied(err) && !apierrors.IsNotFound(err) {
			return "", fmt.Errorf("read namespace %s to identify the cluster: %w", name, err)
		}
	}
	return "", nil
}

func (r *Run) prune(ctx context.Context, folder *store.Folder, name string, result *Result) error {
	if r.Retention.IsZero() {
		return nil
	}
	plan, err := folder.PlanSuccession(ctx, name, result.Summary, r.Retention, r.Now)
	if err != nil {
		return fmt.Errorf("the backup is stored, but nothing was pruned: %w", err)
	}
	for _, b := range plan.Unusable {
		if b.Name == name {
			return fmt.Errorf("%s did not match its checksum when it was read back, so nothing was pruned; check the storage", result.Address)
		}
		result.Warnings = append(result.Warnings, folder.Address(b.Name)+" is damaged")
	}
	if len(plan.Shrunk) > 0 && plan.Shrunk[0].Name == name {
		result.Warnings = append(result.Warnings, folder.SizeWarning(plan.Shrunk[0]))
	}
	result.Warnings = append(result.Warnings, folder.ExplainSpared(plan.Spared)...)
	for _, b := range plan.Expired {
		if err := folder.Delete(ctx, b.Name); err != nil {
			return fmt.Errorf("the backup is stored, but pruning failed: %w", err)
		}
		result.Pruned = append(result.Pruned, folder.Address(b.Name))
	}
	return nil
}

// sweep removes stale drafts, and returns their addresses. What it cannot do is no reason to make no backup.
func sweep(ctx context.Context, folder *store.Folder, now time.Time) (removed []string) {
	drafts, _ := folder.StaleDrafts(ctx, now)
	for _, name := range drafts {
		if folder.Delete(ctx, name) == nil {
			removed = append(removed, folder.Address(name))
		}
	}
	return removed
}

// Cautions says what the owner of a backup might wrongly take for granted.
func Cautions(s *archive.Summary) []string {
	if s.Empty() {
		return []string{"the backup holds only an empty namespace; check -n and --context"}
	}
	return append(secretCaution(s), VolumeCaution(s)...)
}

// VolumeCaution is the one caution that matters to a restore as well.
func VolumeCaution(s *archive.Summary) []string {
	switch claims := s.CountOf(object.Claims); {
	case s.Velero:
		return []string{"a Velero tarball contains no volume contents, and Grove does not restore Velero's volume snapshots"}
	case claims > 0:
		return []string{fmt.Sprintf("volume contents are not saved: the backup holds the PersistentVolumeClaims (%d), but none of their data", claims)}
	}
	return nil
}

// Lacks returns an error for each thing that a backup lacks, or nil if it is complete.
func Lacks(s *archive.Summary) error {
	var errs []error
	for _, missing := range s.Missing {
		errs = append(errs, errors.New("the backup is incomplete: it lacks "+missing))
	}
	return errors.Join(errs...)
}

func withRemedy(lacks error) error {
	if lacks == nil {
		return nil
	}
	return errors.Join(lacks, errors.New("fix the cause, or leave those objects out with --kinds, --exclude-kinds or --cluster-scoped=none"))
}
