package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// writeProgram imports nothing, so that it compiles in a moment for any platform.
func writeProgram(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "hello")
	writeFile(t, filepath.Join(dir, "go.mod"), "module hello\n\ngo 1.26.0\n")
	writeFile(t, filepath.Join(dir, "main.go"), "package main\n\nvar release string\n\nfunc main() { println(release) }\n")
	return dir
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// build runs the command and returns the digest that it printed.
func build(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if err := run(t.Context(), args, &stdout, &stderr); err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	_, digest, _ := strings.Cut(strings.TrimSpace(stdout.String()), "@")
	return digest
}

func TestBadInputIsRefused(t *testing.T) {
	library := t.TempDir()
	writeFile(t, filepath.Join(library, "go.mod"), "module library\n\ngo 1.26.0\n")
	writeFile(t, filepath.Join(library, "library.go"), "package library\n")
	tests := map[string]struct {
		args        []string
		epoch, want string
	}{
		"no source":           {args: []string{"-source="}, want: "-source"},
		"no destination":      {args: []string{"-output="}, want: "either -push or -output"},
		"two destinations":    {args: []string{"-push"}, want: "either -push or -output"},
		"stray argument":      {args: []string{"extra"}, want: `"extra"`},
		"no tag":              {args: []string{"-name=hello"}, want: "must end in a tag"},
		"a digest":            {args: []string{"-name=hello:v1@sha256:" + strings.Repeat("0", 64)}, want: "must end in a tag"},
		"capitals":            {args: []string{"-name=Hello:v1"}, want: "give one like"},
		"unknown platform":    {args: []string{"-platforms=linux/amd64,windows/amd64"}, want: `"windows/amd64"`},
		"no platform":         {args: []string{"-platforms=,"}, want: "no platform"},
		"label without value": {args: []string{"-label=key"}, want: "KEY=VALUE"},
		"missing license":     {args: []string{"-license=" + filepath.Join(library, "LICENSE")}, want: "read the license"},
		"a date for an epoch": {epoch: "2026-01-01", want: "SOURCE_DATE_EPOCH"},
		"not a program":       {want: "compile " + library},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SOURCE_DATE_EPOCH", tc.epoch)
			output := filepath.Join(t.TempDir(), "image.tar")
			args := append([]string{"-source", library, "-name=hello:v1", "-output", output}, tc.args...)
			var printed bytes.Buffer
			if err := run(t.Context(), args, &printed, &printed); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
			if _, err := os.Stat(output); err == nil {
				t.Error("an archive was written")
			}
		})
	}
}
