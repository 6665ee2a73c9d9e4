package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/diff"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// DiffOptions shape a diff. The zero value gives that of a ConfigVersion.
type DiffOptions struct {
	// Context is the number of unchanged lines around a change.
	Context int
	// All includes the files that differ each time they are generated.
	All bool
}

// Diff returns a unified diff in git's format.
func (r *Repo) Diff(ctx context.Context, from, to Version, options DiffOptions) (string, error) {
	before, err := r.tree(from)
	if err != nil {
		return "", err
	}
	after, err := r.tree(to)
	if err != nil {
		return "", err
	}
	changes, err := object.DiffTreeContext(ctx, before, after)
	if err != nil {
		return "", fmt.Errorf("compare %s with %s: %w", from.Name, to.Name, err)
	}
	var out strings.Builder
	for _, change := range changes {
		patch, err := change.PatchContext(ctx)
		if err != nil {
			return "", fmt.Errorf("compare %s: %w", change, err)
		}
		if !options.All && change.From.Name == change.To.Name && isNoise(change.To.Name, patch) {
			continue
		}
		var text strings.Builder
		if err := diff.NewUnifiedEncoder(&text, options.Context).Encode(patch); err != nil {
			return "", err
		}
		if options.Context == 0 {
			out.WriteString(renumber(text.String()))
		} else {
			out.WriteString(text.String())
		}
	}
	return out.String(), nil
}

// renumber corrects the hunks of one file. Without context, go-git counts a replacement's new lines from one too early.
func renumber(patch string) string {
	header := regexp.MustCompile(`(?m)^@@ -(\d+)(,\d+)? \+\d+(,\d+)? @@`)
	length := func(text string) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(cmp.Or(text, "1"), ","))
		return n
	}
	grown := 0
	return header.ReplaceAllStringFunc(patch, func(hunk string) string {
		parts := header.FindStringSubmatch(hunk)
		before, after := length(parts[2]), length(parts[3])
		// An empty range is named by the line before it.
		start := length(parts[1]) + grown - min(before, 1) + min(after, 1)
		grown += after - before
		return fmt.Sprintf("@@ -%s%s +%d%s @@", parts[1], parts[2], start, parts[3])
	})
}

// isNoise reports whether a file differs only because Heat draws new IDs for the servers of every stack.
func isNoise(name string, patch *object.Patch) bool {
	if name == task.InventoryFile || name == task.PlaybookDir+"/ansible.cfg" {
		return true
	}
	ids := false
	for _, file := range patch.FilePatches() {
		for _, chunk := range file.Chunks() {
			for line := range strings.Lines(chunk.Content()) {
				if chunk.Type() != diff.Equal && !strings.Contains(line, "_server_id:") {
					return false
				}
				ids = ids || chunk.Type() != diff.Equal
			}
		}
	}
	return ids
}
