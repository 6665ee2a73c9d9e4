package job

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Builder is a Kind that job create can make from flags.
type Builder interface {
	// Framework is the value of --framework that chooses the kind. It is empty for the default kind.
	Framework() string
	Build(options CreateOptions) (client.Object, error)
}

// CreateOptions is a job as the flags of job create describe it.
type CreateOptions struct {
	Name, Framework string
	Replicas        int32
	PriorityClass   string
	Command         []string
	Env             []corev1.EnvVar
	// Roles holds just the workers if there is a Framework.
	Roles []RoleOptions
	// Pack is the level of Topology within which each replica must stay, or empty.
	Pack, Topology string

	// The rest goes with a Framework. Processes is 0 to leave their number to it.
	Servers, Processes, BackoffLimit int32
	GangRestart                      bool
}

// RoleOptions is one role of CreateOptions.
type RoleOptions struct {
	Name, Image string
	// Minimum is 0 if all pods must start together.
	Pods, Minimum int32
	Resources     corev1.ResourceRequirements
	// After names the roles that must be ready first.
	After []string
}

// Frameworks lists the values of --framework, as in "a or b".
func (c Catalog) Frameworks() string {
	var names []string
	for _, kind := range c.Kinds {
		if builder, ok := kind.(Builder); ok && builder.Framework() != "" {
			names = append(names, builder.Framework())
		}
	}
	return strings.Join(names, " or ")
}

// Build makes a valid job from flags.
func (c Catalog) Build(options CreateOptions, scheme *runtime.Scheme) (in Input, warnings []string, err error) {
	for _, kind := range c.Kinds {
		builder, ok := kind.(Builder)
		if !ok || builder.Framework() != options.Framework {
			continue
		}
		obj, err := builder.Build(options)
		if err != nil {
			return in, nil, err
		}
		in.Kind = kind
		if warnings, err = in.report(kind.Validate(obj, nil)); err != nil {
			return in, nil, err
		}
		in.Object, err = kube.Manifest(obj, scheme)
		return in, warnings, err
	}
	return in, nil, fmt.Errorf("--framework=%q: choose %s", options.Framework, c.Frameworks())
}
