package playbooks

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/gitrepo"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// maxVersion bounds the diff and the exports together. The API server takes 1.5 MiB, in which JSON's escapes must fit too.
const maxVersion = 1 << 20

// subject begins a commit's message, which goes on with the generator's namespace and name.
const subject = "Generate playbooks for "

// authorOf names the generator that pushed a branch. One that was pushed by hand is taken for this generator's.
func (j *Job) authorOf(branch gitrepo.Version) string {
	rest, ours := strings.CutPrefix(strings.TrimSpace(branch.Message), subject)
	if _, name, _ := strings.Cut(rest, "/"); ours && branch.Name != j.Hash && len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	return j.Generator
}

func (j *Job) publish(ctx context.Context, repo *gitrepo.Repo) error {
	// A deployment may have ended while Heat worked.
	if err := repo.Fetch(ctx); err != nil {
		return err
	}
	pushed, err := repo.Publish(ctx, j.Hash, j.branch(), subject+j.Namespace+"/"+j.Generator, j.Clock.Now())
	if err != nil {
		return err
	}
	j.say("Branch %s is at %s", pushed.Name, pushed.Commit)
	return j.recordVersions(ctx, repo)
}

// recordVersions makes a ConfigVersion for each branch that has none. It changes only that of this run.
func (j *Job) recordVersions(ctx context.Context, repo *gitrepo.Repo) error {
	branches, err := repo.Versions()
	if err != nil {
		return err
	}
	recorded := &metav1.PartialObjectMetadataList{}
	kind := api.KindOf(&api.OpenStackConfigVersion{})
	recorded.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	if err := j.Cluster.List(ctx, recorded, client.InNamespace(j.Namespace)); err != nil {
		return fmt.Errorf("list the ConfigVersions: %w", err)
	}
	for _, branch := range branches {
		ours := branch.Name == j.Hash
		switch {
		case !ours && slices.ContainsFunc(recorded.Items, func(v metav1.PartialObjectMetadata) bool { return v.Name == branch.Name }):
		case !ours && len(validation.IsDNS1123Subdomain(branch.Name)) > 0:
			j.say("Branch %q gets no ConfigVersion, since an object cannot have that name", branch.Name)
		default:
			if err := j.record(ctx, repo, branch); err != nil {
				return fmt.Errorf("record ConfigVersion %s: %w", branch.Name, err)
			}
			j.say("Recorded ConfigVersion %s", branch.Name)
		}
	}
	return nil
}

func (j *Job) record(ctx context.Context, repo *gitrepo.Repo, branch gitrepo.Version) error {
	want, err := j.versionOf(ctx, repo, branch)
	if err != nil {
		return err
	}
	have := &api.OpenStackConfigVersion{}
	if err := j.Cluster.Get(ctx, client.ObjectKeyFromObject(want), have); client.IgnoreNotFound(err) != nil {
		return err
	} else if err != nil {
		if err = j.Cluster.Create(ctx, want); branch.Name != j.Hash {
			return client.IgnoreAlreadyExists(err) // another generator shares the repository
		}
		return err
	}
	edited := have.DeepCopy()
	delete(edited.Annotations, api.AnnotationDiffCommit)
	delete(edited.Annotations, api.AnnotationDiffCut)
	edited.Spec, edited.Annotations = want.Spec, kube.Merge(edited.Annotations, want.Annotations)
	return j.Cluster.Patch(ctx, edited, client.MergeFrom(have))
}

func (j *Job) versionOf(ctx context.Context, repo *gitrepo.Repo, branch gitrepo.Version) (*api.OpenStackConfigVersion, error) {
	version := &api.OpenStackConfigVersion{
		ObjectMeta: metav1.ObjectMeta{Namespace: j.Namespace, Name: branch.Name, Annotations: map[string]string{
			api.AnnotationCommit: branch.Commit, api.AnnotationCommitted: branch.Committed.UTC().Format(time.RFC3339),
		}},
		Spec: api.ConfigVersionSpec{Hash: branch.Name, ConfigGeneratorName: j.authorOf(branch)},
	}
	exports, err := repo.File(branch, task.ExportsFile)
	if err != nil {
		return nil, err
	}
	if len(exports) <= maxExports { // anybody may have pushed the branch
		version.Spec.CtlplaneExports = exports
	}
	deployed, found, err := repo.Deployed()
	if err != nil || !found {
		return version, err
	}
	diff, err := repo.Diff(ctx, branch, deployed, gitrepo.DiffOptions{})
	if err != nil {
		return nil, err
	}
	diff = strings.ToValidUTF8(task.MaskDiff(j.inputs[task.InputPasswords], diff), "\uFFFD")
	if room := min(api.MaxDiff, maxVersion-len(version.Spec.CtlplaneExports)); len(diff) > room {
		diff, version.Annotations[api.AnnotationDiffCut] = diff[:strings.LastIndexByte(diff[:room], '\n')+1], "true"
	}
	version.Spec.Diff, version.Annotations[api.AnnotationDiffCommit] = diff, deployed.Commit
	return version, nil
}
