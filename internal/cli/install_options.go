package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
)

// maxOptionFile keeps all options well within one ConfigMap.
const maxOptionFile = 128 << 10

func optionsHelp(plugins []engine.Plugin) string {
	var help strings.Builder
	for i, option := range install.Options(plugins) {
		if i == 0 {
			help.WriteString("\n\nOptions, for --set and --set-file:")
		}
		fmt.Fprintf(&help, "\n  %s\n      %s", option.Name, option.Help)
		if option.Default != "" {
			fmt.Fprintf(&help, " (default %s)", option.Default)
		}
	}
	return help.String()
}

func (o *installOptions) setOptions(plugins []engine.Plugin, s *install.Settings) error {
	for _, pair := range o.set {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--set=%q: give NAME=VALUE", pair)
		}
		if err := s.Set(plugins, name, value); err != nil {
			return err
		}
	}
	for _, pair := range o.setFile {
		name, path, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--set-file=%q: give NAME=FILE", pair)
		}
		text, err := readOptionFile(path)
		if err != nil {
			return fmt.Errorf("--set-file %s: %w", name, err)
		}
		if err := s.Set(plugins, name, text); err != nil {
			return err
		}
	}
	return nil
}

func readOptionFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // it was only read
	data, err := io.ReadAll(io.LimitReader(file, maxOptionFile+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxOptionFile:
		return "", fmt.Errorf("%s is larger than %d KiB; check that it is the right file", path, maxOptionFile>>10)
	}
	text, err := manifest.Text(path, data)
	switch trimmed := strings.TrimSpace(text); {
	case err != nil:
		return "", err
	case trimmed == "":
		return "", fmt.Errorf("%s is empty; to restore a default, use --set NAME=", path)
	case !strings.Contains(trimmed, "\n"):
		// The end of a file's only line is no part of the value.
		return trimmed, nil
	}
	return text, nil
}

// idleOptions warns of the options on the command line whose plugin is off.
func (o *installOptions) idleOptions(plugins []engine.Plugin, s install.Settings) (warnings []string) {
	on := install.PluginNames(s.Enabled(plugins))
	for _, pair := range slices.Concat(o.set, o.setFile) {
		name, value, _ := strings.Cut(pair, "=")
		if plugin, _, _ := strings.Cut(name, "."); value != "" && !slices.Contains(on, plugin) {
			warnings = append(warnings, fmt.Sprintf("option %s has no effect while its plugin is off; pass --enable %s", name, plugin))
		}
	}
	return warnings
}
