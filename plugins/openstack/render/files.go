package render

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// The files that every release has.
const (
	EnvironmentFile = "rendered-tripleo-config.yaml"
	NetworkDataFile = "network_data.yaml"
	FencingFile     = "fencing.yaml"
)

// Files returns the text of each file by its name. The same cloud always gives the same bytes.
func (c *Cloud) Files() (map[string]string, error) {
	files := c.nicTemplates()
	for name, value := range map[string]any{EnvironmentFile: c.environment(), NetworkDataFile: c.networkData(), FencingFile: c.fencing()} {
		var text strings.Builder
		encoder := yaml.NewEncoder(&text)
		encoder.SetIndent(2)
		if err := encoder.Encode(value); err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
		files[name] = text.String()
	}
	return files, nil
}

func (c *Cloud) train() bool { return c.Release == api.Release162 }
