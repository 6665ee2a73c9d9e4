package main

import (
	"testing"
	"testing/fstest"
)

func TestBuildKey(t *testing.T) {
	keyAfterEditing := func(path string) string {
		source := fstest.MapFS{"go.mod": {}, "go.sum": {}, "main.go": {}, "controlplane/main.go": {}}
		source[path] = &fstest.MapFile{Data: []byte("edited")}
		key, err := buildKey(source)
		must(t, err)
		return key
	}
	base := keyAfterEditing("README.md")
	for path, wantRebuild := range map[string]bool{
		"go.mod":                 true,
		"go.sum":                 true,
		"controlplane/main.go":   true,
		"controlplane/new.go":    true,
		"controlplane/.DS_Store": false,
		"main.go":                false,
	} {
		if rebuild := keyAfterEditing(path) != base; rebuild != wantRebuild {
			t.Errorf("editing %s: rebuild is %t, want %t", path, rebuild, wantRebuild)
		}
	}
}
