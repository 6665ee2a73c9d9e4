package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

func TestBackupsKnowEveryKindOfJob(t *testing.T) {
	if diff := cmp.Diff(catalog().Registry(), object.Registry()); diff != "" {
		t.Errorf("(-job commands +backup):\n%s", diff)
	}
}
