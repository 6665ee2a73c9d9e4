package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// manifestName must be the plugin's name, for krew.
const manifestName = "grove.yaml"

// release is what the manifest's template sees.
type release struct {
	Version, Image string
	Archives       []archive
}

type archive struct {
	platform
	URL, SHA256 string
}

func readTemplate(source string) (*template.Template, error) {
	const name = manifestName + ".tmpl"
	return template.New(name).Funcs(template.FuncMap{"quote": strconv.Quote}).ParseFiles(filepath.Join(source, "krew", name))
}

func (r release) render(t *template.Template) (file, error) {
	var manifest bytes.Buffer
	err := t.Execute(&manifest, r)
	return file{manifestName, 0o644, manifest.Bytes()}, err
}

// writeIndex commits the manifest to a git repository, which is all that a custom index is.
// One that exists gains a commit, so that it can be pushed to where the last release went.
func writeIndex(ctx context.Context, dir string, manifest file, o options) error {
	path := "plugins/" + manifest.name
	if err := os.MkdirAll(filepath.Join(dir, "plugins"), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, path), manifest.content, manifest.mode); err != nil {
		return err
	}
	git := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "git", args...)
		cmd.Dir, cmd.Env = dir, gitEnvironment(o)
		output, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("make the index: git %s: %w: %s", args[0], err, bytes.TrimSpace(output))
		}
		return string(output), nil
	}
	if _, err := git("init", "--quiet", "--initial-branch=main"); err != nil {
		return err
	}
	if _, err := git("add", path); err != nil {
		return err
	}
	changed, err := git("status", "--porcelain", path)
	if err == nil && changed != "" {
		_, err = git("commit", "--quiet", "--message", "Release grove "+o.version, path)
	}
	return err
}

// gitEnvironment keeps the user's settings out of the commit, and a hook's GIT_DIR from diverting it.
func gitEnvironment(o options) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	env = append(env, "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		env = append(env, role+"_NAME=make dist", role+"_EMAIL=", fmt.Sprintf("%s_DATE=@%d +0000", role, o.modified.Unix()))
	}
	return env
}
