package install

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// installation is what the plugins' hooks are given. It points into the agent's Deployment, which is nil without an agent.
func (s *Settings) installation(all, usable []engine.Plugin) (engine.Installation, *appsv1.Deployment) {
	installation := engine.Installation{Image: s.AgentImage(), PullSecrets: podspec.WithPullSecrets(nil, s.PullSecrets), Options: s.Values(all)}
	if s.Agents == 0 {
		return installation, nil
	}
	agent := deployment(*s, usable)
	installation.Agent = &agent.Spec.Template.Spec
	return installation, agent
}

// Adapt lets the usable plugins fit their options to the cluster, ahead of Objects.
func (s *Settings) Adapt(ctx context.Context, reader client.Reader, all, usable []engine.Plugin) (warnings []string, err error) {
	installation, _ := s.installation(all, usable)
	for _, plugin := range usable {
		if plugin.Adapt == nil {
			continue
		}
		values, more, err := plugin.Adapt(ctx, reader, installation)
		if err != nil {
			return nil, fmt.Errorf("plugin %s: %w", plugin.Name, err)
		}
		s.adapted, warnings = kube.Merge(s.adapted, values), append(warnings, more...)
	}
	return warnings, nil
}

// adapt has check expect what install would write now.
func (c *checker) adapt(ctx context.Context, all, usable []engine.Plugin, settings *Settings) {
	warnings, err := settings.Adapt(ctx, c.client, all, usable)
	c.failed(err)
	for _, warning := range warnings {
		c.add(Warn, "nothing, if that is as you want it", "%s", warning)
	}
}

func (c *checker) plugins(ctx context.Context, usable []engine.Plugin, now time.Time) {
	for _, plugin := range usable {
		if plugin.Check == nil {
			continue
		}
		findings, err := plugin.Check(ctx, c.client, now)
		c.failed(err)
		for _, finding := range findings {
			verdict := Fail
			if finding.Fix == "" {
				verdict = OK
			} else if finding.Warning {
				verdict = Warn
			}
			c.add(verdict, finding.Fix, "%s", finding.Text)
		}
	}
}
