package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/view"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// podsSampled is enough to meet each role's containers in all but huge jobs.
const podsSampled = 500

// completeValues attaches completion to the root's own commands. It goes by their
// usage lines and flag names, so that a new job verb is completed like the others.
func (a *app) completeValues(root *cobra.Command) {
	a.completeConnection(root)
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "job":
			noFiles(cmd)
			for _, verb := range cmd.Commands() {
				a.completeJobVerb(verb)
			}
		case "reconcile", "status":
			a.completeJobVerb(cmd)
		case "install":
			noFiles(cmd)
			a.completeInstall(cmd)
		case "uninstall", "check", "version":
			noFiles(cmd)
		}
	}
}

func (a *app) completeConnection(root *cobra.Command) {
	CompleteFlag(root, "namespace", Host{a}.Complete(NamesOf(corev1.SchemeGroupVersion.WithKind("Namespace"))))
	for flag, entries := range map[string]func(clientcmdapi.Config) []string{
		"context": func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Contexts)) },
		"cluster": func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.Clusters)) },
		"user":    func(c clientcmdapi.Config) []string { return slices.Collect(maps.Keys(c.AuthInfos)) },
	} {
		CompleteFlag(root, flag, func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
			config, _ := a.kubeconfig.ToRawKubeConfigLoader().RawConfig() // a broken file offers nothing
			return Choices(slices.DeleteFunc(entries(config), func(name string) bool { return view.Safe(name) != name })...)(cmd, args, word)
		})
	}
	for _, flag := range []string{"kubeconfig", "cache-dir", "certificate-authority", "client-certificate", "client-key"} {
		CompleteFlag(root, flag, Files)
	}
}

func (a *app) completeJobVerb(cmd *cobra.Command) {
	host := Host{a}
	for flag, completer := range a.JobFlags {
		CompleteFlag(cmd, flag, host.Complete(completer))
	}
	CompleteFlag(cmd, "filename", Files)
	CompleteFlag(cmd, "priority-class", host.Complete(NamesOf(schedulingv1.SchemeGroupVersion.WithKind("PriorityClass"))))
	CompleteFlag(cmd, "queue", host.Complete(NamesOf(queueapi.GroupVersion().WithKind(queueapi.KindLocalQueue))))
	CompleteFlag(cmd, "for", Choices(string(goalAvailable), string(goalReady), string(goalScheduled), string(goalSucceeded), string(goalDone), string(goalDeleted)))
	if cmd.Name() == "create" || !strings.Contains(cmd.Use, "NAME") {
		// The job and the roles that create names do not exist yet.
		return
	}
	most := 1
	if strings.Contains(cmd.Use, "NAME...") {
		most = -1
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = host.CompleteNames(most, JobNames)
	}
	CompleteFlag(cmd, "role", host.Complete(roleNames))
	CompleteFlag(cmd, "container", host.Complete(containerNames))
}

// JobNames offers the namespace's jobs of all kinds, as KIND/NAME where the name alone would not do, or the word has a kind.
func JobNames(ctx context.Context, c *Connection, at Position) ([]string, error) {
	typedKind, _, qualified := strings.Cut(at.Word, "/")
	if !qualified {
		typedKind = ""
	}
	var offered []string
	refs, err := c.app.Jobs.Names(ctx, c, c.Namespace, typedKind)
	for name, all := range refs {
		switch {
		case qualified:
			offered = append(offered, typedKind+"/"+name)
		case len(all) > 1:
			offered = append(offered, all...)
		default:
			offered = append(offered, name)
		}
	}
	return offered, err
}

// roleNames offers the roles and groups of the job that is named, or else of all in the namespace.
func roleNames(ctx context.Context, c *Connection, at Position) ([]string, error) {
	jobs, err := c.app.namedOrAll(ctx, c, at.Args)
	var offered []string
	for _, j := range jobs {
		roles, _ := j.RolesNamed("") // the empty name cannot fail
		offered = slices.AppendSeq(append(offered, roles...), maps.Keys(j.Groups))
	}
	return offered, err
}

func (a *app) namedOrAll(ctx context.Context, c *Connection, refs []string) ([]*view.Job, error) {
	if len(refs) == 0 {
		return a.Jobs.Brief().List(ctx, c, job.Query{Namespace: c.Namespace})
	}
	j, err := a.Jobs.Brief().Get(ctx, c, c.Namespace, refs[0])
	if err != nil {
		return nil, err
	}
	return []*view.Job{j}, nil
}

func containerNames(ctx context.Context, c *Connection, at Position) ([]string, error) {
	if len(at.Args) == 0 {
		return nil, nil
	}
	j, err := c.app.Jobs.Brief().Get(ctx, c, c.Namespace, at.Args[0])
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	err = c.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels(j.Selector()), client.Limit(podsSampled))
	var offered []string
	for _, pod := range pods.Items {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			offered = append(offered, container.Name)
		}
	}
	return offered, err
}

func (a *app) completeInstall(cmd *cobra.Command) {
	for _, flag := range []string{"enable", "disable"} {
		CompleteFlag(cmd, flag, func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
			before := word[:strings.LastIndex(word, ",")+1]
			var offered []string
			for _, name := range install.PluginNames(a.Plugins) {
				if !slices.Contains(strings.Split(before, ","), name) {
					offered = append(offered, before+name)
				}
			}
			return Choices(offered...)(cmd, args, word)
		})
	}
	var options []string
	for _, option := range install.Options(a.Plugins) {
		options = append(options, option.Name+"=")
	}
	CompleteFlag(cmd, "set", Choices(options...))
	CompleteFlag(cmd, "set-file", func(cmd *cobra.Command, args []string, word string) ([]string, cobra.ShellCompDirective) {
		if strings.Contains(word, "=") {
			return Files(cmd, args, word)
		}
		return Choices(options...)(cmd, args, word)
	})
}
