package main

import (
	"testing"
	"testing/fstest"
)

func TestLoadStages(t *testing.T) {
	files := fstest.MapFS{
		"a.yaml":     {Data: []byte("a" + selectorStart + "old")},
		"b.yaml":     {Data: []byte("b" + selectorStart + "old")},
		"other.yaml": {Data: []byte("matchLabels: {}")},
	}
	got, err := loadStages(files, []stage{{path: "a.yaml"}, {path: "b.yaml", onlyIf: "new\n"}})
	must(t, err)
	if want := "a" + selectorStart + "old\n---\nb" + selectorStart + "new\nold"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	_, err = loadStages(files, []stage{{path: "other.yaml", onlyIf: notManual}})
	wantError(t, err, "other.yaml has no single matchExpressions list")
}
