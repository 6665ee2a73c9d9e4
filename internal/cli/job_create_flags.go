package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-grove/grove/internal/job"
)

const gpuResource = "nvidia.com/gpu"

// specFlags describe a job without a manifest.
type specFlags struct {
	set            *pflag.FlagSet
	replicas       int32
	priorityClass  string
	pack, topology string
	roles, env     []string
	framework      frameworkFlags
}

// roleSettings are both flags, for all roles, and keys of --role, for one.
func roleSettings() []struct{ name, usage string } {
	return []struct{ name, usage string }{
		{"image", "the container image"},
		{"pods", "pods of each role (default 1)"},
		{"min", "how many of those must start together (default: all)"},
		{"gpus", gpuResource + " for each pod"},
		{"cpu", "CPU request for each pod, such as 8 or 500m"},
		{"memory", "memory request for each pod, such as 64Gi"},
	}
}

func (f *specFlags) addTo(cmd *cobra.Command, frameworks string) {
	f.set = pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, setting := range roleSettings() {
		f.set.String(setting.name, "", setting.usage)
	}
	f.set.Int32Var(&f.replicas, "replicas", 1, "copies of the whole job, each a gang of its own")
	f.set.StringVar(&f.priorityClass, "priority-class", "", "the pods' PriorityClass")
	f.set.StringVar(&f.pack, "pack", "", "keep each replica within one domain of this level, such as rack")
	f.set.StringVar(&f.topology, "topology", "", "the topology that has the level of --pack (default: the only one)")
	f.set.StringArrayVar(&f.env, "env", nil, "NAME=VALUE for every container; may be repeated")
	f.set.StringArrayVar(&f.roles, "role", nil,
		"NAME[=PODS][,KEY=VALUE...] with the keys image, pods, min, gpus, cpu, memory and after; may be repeated (default: one role, worker)")
	f.addFrameworkFlags(frameworks)
	cmd.Flags().AddFlagSet(f.set)
}

// given names one of these flags that the user has set, or returns "".
func (f *specFlags) given() (name string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			name = "--" + flag.Name
		}
	})
	return name
}

// parse takes the arguments, of which those from dash on are the command; dash is -1 if there is none.
func (f *specFlags) parse(args []string, dash int) (job.CreateOptions, error) {
	if dash < 0 {
		dash = len(args)
	}
	switch {
	case dash == 0:
		return job.CreateOptions{}, errors.New("give -f FILE, or a name and --image; see kubectl grove job create --help")
	case dash > 1:
		return job.CreateOptions{}, fmt.Errorf("unexpected argument %q; put the command after --", args[1])
	case f.pack == "" && (f.set.Changed("pack") || f.topology != ""):
		return job.CreateOptions{}, errors.New("give --pack a level, such as rack; kubectl grove topology list shows them")
	}
	options := job.CreateOptions{Name: args[0], Replicas: f.replicas, PriorityClass: f.priorityClass, Command: args[dash:], Pack: f.pack, Topology: f.topology}
	if err := f.checkFramework(); err != nil {
		return job.CreateOptions{}, err
	}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return job.CreateOptions{}, fmt.Errorf("--env=%q: write NAME=VALUE", pair)
		}
		options.Env = append(options.Env, corev1.EnvVar{Name: name, Value: value})
	}
	roles := f.roles
	if len(roles) == 0 {
		roles = []string{"worker"}
	}
	for _, text := range roles {
		role, err := f.parseRole(text)
		if err != nil {
			return job.CreateOptions{}, err
		}
		options.Roles = append(options.Roles, role)
	}
	if t := f.framework; t.name != "" {
		options.Framework, options.Roles[0].Pods, options.Servers = t.name, t.workers, t.servers
		options.Processes, options.BackoffLimit, options.GangRestart = t.processes, t.backoffLimit, t.gangRestart
	}
	return options, nil
}

func (f *specFlags) parseRole(text string) (job.RoleOptions, error) {
	role := job.RoleOptions{Pods: 1}
	for _, setting := range roleSettings() {
		if flag := f.set.Lookup(setting.name); flag.Changed {
			if err := setRole(&role, flag.Name, flag.Value.String()); err != nil {
				return role, fmt.Errorf("--%s=%q: %w", flag.Name, flag.Value, err)
			}
		}
	}
	for i, part := range strings.Split(text, ",") {
		key, value, hasValue := strings.Cut(strings.TrimSpace(part), "=")
		if i == 0 {
			if hasValue && isRoleKey(key) {
				return role, fmt.Errorf("--role=%q: the role's name comes first, as in worker,%s; for a role named %s, write %[3]s,pods=COUNT", text, text, key)
			}
			if role.Name, key = key, "pods"; !hasValue {
				continue
			}
		}
		if err := setRole(&role, key, value); err != nil {
			return role, fmt.Errorf("--role=%q: %s: %w", text, key, err)
		}
	}
	if role.Image == "" {
		return role, fmt.Errorf("role %s has no image; give --image, or a manifest with -f", role.Name)
	}
	return role, nil
}

func isRoleKey(word string) bool {
	return word == "after" || slices.ContainsFunc(roleSettings(), func(setting struct{ name, usage string }) bool { return setting.name == word })
}

func setRole(role *job.RoleOptions, key, value string) (err error) {
	switch key {
	case "image":
		role.Image = value
	case "after":
		role.After = append(role.After, value)
	case "pods":
		role.Pods, err = parseCount(value, 1)
	case "min":
		role.Minimum, err = parseCount(value, 1)
	case "gpus":
		var gpus int32
		gpus, err = parseCount(value, 0)
		role.Resources.Limits = nil
		if gpus > 0 {
			role.Resources.Limits = corev1.ResourceList{gpuResource: *resource.NewQuantity(int64(gpus), resource.DecimalSI)}
		}
	case "cpu", "memory":
		amount, parseErr := resource.ParseQuantity(value)
		if parseErr != nil || amount.Sign() < 0 {
			return errors.New("give a quantity such as 2, 500m or 64Gi")
		}
		if role.Resources.Requests == nil {
			role.Resources.Requests = corev1.ResourceList{}
		}
		role.Resources.Requests[corev1.ResourceName(key)] = amount
	default:
		err = errors.New("no such key; choose among image, pods, min, gpus, cpu, memory and after")
	}
	return err
}

func parseCount(text string, least int64) (int32, error) {
	count, err := strconv.ParseInt(text, 10, 32)
	if err != nil || count < least {
		return 0, fmt.Errorf("give a whole number of at least %d", least)
	}
	return int32(count), nil
}
