package main

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
)

// imageName is a repository and a tag, read as container runtimes read them.
type imageName struct {
	reference.NamedTagged
}

func parseName(text string) (imageName, error) {
	named, err := reference.ParseNormalizedNamed(text)
	if err != nil {
		return imageName{}, fmt.Errorf("image name %q: %w; give one like registry.example/team/app:v1", text, err)
	}
	tagged, hasTag := named.(reference.NamedTagged)
	if _, hasDigest := named.(reference.Digested); hasDigest || !hasTag {
		return imageName{}, fmt.Errorf("image name %q must end in a tag, as in registry.example/team/app:v1", text)
	}
	return imageName{tagged}, nil
}

// short is the name as people write it; String spells out the default registry.
func (n imageName) short() string {
	return reference.FamiliarString(n.NamedTagged)
}

// isBare reports a name with neither registry nor account, which nobody can mean to push.
func (n imageName) isBare() bool {
	return !strings.Contains(n.short(), "/")
}

func (n imageName) remote() (name.Tag, error) {
	return name.NewTag(n.String())
}
