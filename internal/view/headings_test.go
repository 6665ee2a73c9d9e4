package view

import (
	"os"
	"regexp"
	"testing"
)

// The page on troubleshooting promises that the reference lists them all.
func TestTheManualListsEveryHeading(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/jobs.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, h := range headings() {
		if !regexp.MustCompile(`(?m)^\| ([^|]+, )?` + regexp.QuoteMeta(h.title) + `[ ,]`).Match(page) {
			t.Errorf("docs/reference/jobs.md has no row for the heading %q", h.title)
		}
	}
}
