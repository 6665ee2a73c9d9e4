package api

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubectl-grove/grove/internal/kube/manifest"
)

// upstreamSamples holds manifests of the upstream project, which are not ours to commit.
const upstreamSamples = "../../../../shared/data/grove/samples"

func TestUpstreamSamplesAreValid(t *testing.T) {
	if _, err := os.Stat(upstreamSamples); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the upstream samples are not at %s", upstreamSamples)
	}
	invalid := map[string]ruleCase{
		"mnnvl-gpu-invalid.yaml": {at: "metadata.annotations[grove.io/mnnvl-group]"},
	}
	sets := 0
	err := filepath.WalkDir(upstreamSamples, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		documents, err := manifest.Read([]string{path}, manifest.Options{})
		for _, document := range documents {
			if document.Object.GetKind() != KindSet {
				continue
			}
			sets++
			t.Run(entry.Name(), func(t *testing.T) {
				var set PodCliqueSet
				if err := document.Decode(&set); err != nil {
					t.Fatal(err)
				}
				invalid[entry.Name()].check(t, set.ValidateNew())
			})
		}
		return err
	})
	if err != nil || sets == 0 {
		t.Errorf("read %d sets: %v", sets, err)
	}
}
