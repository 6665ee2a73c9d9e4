package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/tui"
)

type statusOptions struct {
	allNamespaces, readOnly bool
	selector, tab, logFile  string
}

// statusQuery is what the status command was asked to show.
type statusQuery struct {
	job           string
	allNamespaces bool
	selector      labels.Selector
	tab           string
}

func (a *app) status() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Watch jobs, the cluster's topology and the queue on one screen",
		Long: `Open a live, full-screen view of jobs, the cluster's topology and the queue. From there you can read logs,
open a shell, and scale, restart, suspend or delete a job. Press ? to list the keys.

Without a terminal, it prints each job's pods once and says why a job is waiting. Jobs with problems come first.`,
		Example: "  kubectl grove status\n  kubectl grove status llm\n  kubectl grove status -A --readonly --tab topology\n  kubectl grove status llm | less",
		Args:    names(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			q, err := a.statusQuery(args, o)
			if err != nil {
				return err
			}
			display := a.Display
			if display == nil && a.onTerminal() {
				display = tui.Terminal(a.In, a.Out)
			}
			if display == nil {
				return a.printStatus(cmd.Context(), q)
			}
			return a.showStatus(cmd.Context(), q, o, connectionFlags(cmd), display)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show the jobs of all namespaces")
	flags.StringVarP(&o.selector, "selector", "l", "", "show only jobs with these labels")
	flags.BoolVar(&o.readOnly, "readonly", false, "disable the keys that change jobs or open a shell")
	flags.StringVar(&o.logFile, "log-file", "", "append the screen's actions, its failed reads and the API server's warnings to this file")
	flags.StringVar(&o.tab, "tab", jobsTab, "the tab to show first, if its plugin is enabled: "+strings.Join(tabNames(a.Tabs), ", "))
	_ = cmd.RegisterFlagCompletionFunc("tab", cobra.FixedCompletions(tabNames(a.Tabs), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	for _, tab := range a.Tabs {
		if tab.Flags != nil {
			tab.Flags(flags)
		}
	}
	return cmd
}

func (a *app) statusQuery(args []string, o statusOptions) (q statusQuery, err error) {
	q.allNamespaces, q.tab = o.allNamespaces, strings.ToLower(o.tab)
	switch named := len(args) > 0; {
	case !slices.Contains(tabNames(a.Tabs), q.tab):
		return q, fmt.Errorf("--tab=%q: choose among %s", o.tab, strings.Join(tabNames(a.Tabs), ", "))
	case named && args[0] == "":
		return q, errors.New("the job's name is empty; give NAME or KIND/NAME")
	case named && o.allNamespaces:
		return q, errors.New("a job name cannot be combined with -A; drop the name or -A")
	case named && o.selector != "":
		return q, errors.New("a job name cannot be combined with -l; drop the name or -l")
	case named:
		q.job = args[0]
	}
	q.selector, err = ParseSelector(o.selector)
	return q, err
}

func (a *app) onTerminal() bool {
	return printers.IsTerminal(a.In) && printers.IsTerminal(a.Out) && os.Getenv("TERM") != "dumb"
}

func (a *app) showStatus(ctx context.Context, q statusQuery, flags statusOptions, connection []string, display tui.Display) error {
	log := io.Discard
	if flags.logFile != "" {
		file, err := os.OpenFile(flags.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		defer func() { _ = file.Close() }() // nothing is buffered
		log = file
	}
	// The API server's warnings would be printed across the screen.
	quiet := &app{Deps: a.Deps, kubeconfig: a.kubeconfig}
	quiet.ErrOut = log
	c, err := quiet.connect(ctx)
	if err != nil {
		return err
	}
	tabs, first, err := a.enabledTabs(ctx, c, q.tab)
	if err != nil {
		return err
	}
	raw, _ := a.kubeconfig.ToRawKubeConfigLoader().RawConfig() // it has just been read
	o := tui.Options{
		Client: c.WithWatch, Config: c.config, Clock: a.Clock, Jobs: a.Jobs, Tabs: tabs,
		// A flag that overrides the context's cluster makes its name misleading.
		Context:   cmp.Or(ptr.Deref(a.kubeconfig.APIServer, ""), ptr.Deref(a.kubeconfig.ClusterName, ""), ptr.Deref(a.kubeconfig.Context, ""), raw.CurrentContext, c.config.Host),
		Namespace: c.namespace, AllNamespaces: q.allNamespaces, Selector: q.selector, Job: q.job, Tab: first,
		Log:     slog.New(slog.NewTextHandler(log, nil)),
		Leaving: func(action string) { a.note("Waiting for %q to finish; Ctrl-C interrupts it.", action) },
	}
	if !flags.readOnly {
		if name := raw.CurrentContext; name != "" && ptr.Deref(a.kubeconfig.Context, "") == "" {
			connection = append(connection, "--context="+name)
		}
		o.Verbs = screenVerbs{a.Deps, c, connection}
	}
	return tui.Run(ctx, o, display)
}
