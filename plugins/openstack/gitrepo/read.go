package gitrepo

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// Version is a branch or a tag, as it was fetched.
type Version struct {
	Name      string
	Commit    string
	Committed time.Time
	Message   string
}

// Versions lists the fetched branches but master and main, oldest first.
func (r *Repo) Versions() ([]Version, error) {
	branches, err := r.local.Branches()
	if err != nil {
		return nil, err
	}
	var versions []Version
	err = branches.ForEach(func(ref *plumbing.Reference) error {
		if ref.Name() == plumbing.Master || ref.Name() == plumbing.Main {
			return nil
		}
		version, _, err := r.resolve(ref.Name())
		versions = append(versions, version)
		return err
	})
	slices.SortFunc(versions, func(a, b Version) int { return cmp.Or(a.Committed.Compare(b.Committed), cmp.Compare(a.Name, b.Name)) })
	return versions, err
}

// Branch returns a fetched branch.
func (r *Repo) Branch(name string) (Version, error) {
	version, found, err := r.resolve(plumbing.NewBranchReferenceName(name))
	if err == nil && !found {
		err = r.missing(name)
	}
	return version, err
}

// Deployed returns the tag Latest, which does not exist before the first deployment.
func (r *Repo) Deployed() (version Version, found bool, err error) {
	return r.resolve(plumbing.NewTagReferenceName(Latest))
}

func (r *Repo) resolve(name plumbing.ReferenceName) (Version, bool, error) {
	ref, err := r.local.Reference(name, true)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return Version{}, false, nil
	}
	if err != nil {
		return Version{}, false, err
	}
	hash := ref.Hash()
	if annotated, err := r.local.TagObject(hash); err == nil {
		hash = annotated.Target
	}
	commit, err := r.local.CommitObject(hash)
	if err != nil {
		return Version{}, false, fmt.Errorf("read %s: %w", name, err)
	}
	return Version{Name: name.Short(), Commit: hash.String(), Committed: commit.Committer.When, Message: commit.Message}, true, nil
}

func (r *Repo) tree(version Version) (*object.Tree, error) {
	commit, err := r.local.CommitObject(plumbing.NewHash(version.Commit))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", version.Name, err)
	}
	return commit.Tree()
}

// File returns the text of a file, which is empty if the version has none.
func (r *Repo) File(version Version, name string) (string, error) {
	tree, err := r.tree(version)
	if err != nil {
		return "", err
	}
	file, err := tree.File(name)
	if errors.Is(err, object.ErrFileNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return file.Contents()
}

// Checkout writes a version's files into dir, which must be empty or absent. No path or link makes it write elsewhere.
func (r *Repo) Checkout(version Version, dir string) error {
	tree, err := r.tree(version)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(tree.Files().ForEach(func(file *object.File) error {
		if err := checkout(root, file); err != nil {
			return fmt.Errorf("check out %s of %s: %w", file.Name, version.Name, err)
		}
		return nil
	}), root.Close())
}

func checkout(root *os.Root, file *object.File) error {
	if err := root.MkdirAll(filepath.Dir(file.Name), 0o755); err != nil {
		return err
	}
	if file.Mode == filemode.Symlink {
		target, err := file.Contents()
		if err != nil {
			return err
		}
		return root.Symlink(target, file.Name)
	}
	mode, err := file.Mode.ToOSFileMode()
	if err != nil {
		return err
	}
	in, err := file.Reader()
	if err != nil {
		return err
	}
	out, err := root.OpenFile(file.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
	if err != nil {
		return errors.Join(err, in.Close())
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, in.Close(), out.Close())
}
