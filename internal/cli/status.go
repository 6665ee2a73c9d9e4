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
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	// tab is 0 for the jobs, and the plugins' follow.
	tab int
}

func (a *app) status() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Watch jobs, the cluster's map and the queue on one screen",
		Long: `Watch jobs, the cluster's map and the queue on one screen, and act on them. Press ? there for the keys.
Without a terminal it prints each job's tree once, worst first, with what the job waits for.`,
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
			return a.showStatus(cmd.Context(), q, o, display)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show the jobs of all namespaces")
	flags.StringVarP(&o.selector, "selector", "l", "", "show only jobs with these labels")
	flags.BoolVar(&o.readOnly, "readonly", false, "remove the keys that change anything")
	flags.StringVar(&o.logFile, "log-file", "", "append the screen's actions, its failed reads and the API server's warnings to this file")
	flags.StringVar(&o.tab, "tab", "jobs", "the tab to show first: "+strings.Join(a.tabNames(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("tab", cobra.FixedCompletions(a.tabNames(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	for _, tab := range a.Tabs {
		if tab.Flags != nil {
			tab.Flags(flags)
		}
	}
	return cmd
}

func (a *app) tabNames() []string {
	tabs := []string{"jobs"}
	for _, tab := range a.Tabs {
		tabs = append(tabs, strings.ToLower(tab.Title))
	}
	return tabs
}

func (a *app) statusQuery(args []string, o statusOptions) (q statusQuery, err error) {
	q.allNamespaces, q.tab = o.allNamespaces, slices.Index(a.tabNames(), strings.ToLower(o.tab))
	switch named := len(args) > 0; {
	case q.tab < 0:
		return q, fmt.Errorf("--tab=%q: choose among %s", o.tab, strings.Join(a.tabNames(), ", "))
	case named && args[0] == "":
		return q, errors.New("the job's name is empty; give NAME or KIND/NAME")
	case named && o.allNamespaces:
		return q, errors.New("a job is named within one namespace; drop the name or -A")
	case named && o.selector != "":
		return q, errors.New("pick jobs in one way; drop the name or -l")
	case named:
		q.job = args[0]
	}
	q.selector, err = parseSelector(o.selector)
	return q, err
}

func (a *app) onTerminal() bool {
	return printers.IsTerminal(a.In) && printers.IsTerminal(a.Out) && os.Getenv("TERM") != "dumb"
}

func (a *app) showStatus(ctx context.Context, q statusQuery, flags statusOptions, display tui.Display) error {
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
	watcher, err := client.NewWithWatch(c.config, client.Options{Scheme: c.scheme, Mapper: c.RESTMapper()})
	if err != nil {
		return err
	}
	raw, _ := a.kubeconfig.ToRawKubeConfigLoader().RawConfig() // it has just been read
	o := tui.Options{
		Client: watcher, Config: c.config, Clock: a.Clock, Jobs: a.Jobs, Tabs: a.Tabs,
		// A flag that overrides the context's cluster makes its name misleading.
		Context:   cmp.Or(ptr.Deref(a.kubeconfig.APIServer, ""), ptr.Deref(a.kubeconfig.ClusterName, ""), ptr.Deref(a.kubeconfig.Context, ""), raw.CurrentContext, c.config.Host),
		Namespace: c.namespace, AllNamespaces: q.allNamespaces, Selector: q.selector, Job: q.job, Tab: q.tab,
		Log:     slog.New(slog.NewTextHandler(log, nil)),
		Leaving: func(action string) { a.note("Waiting for %q to finish; Ctrl-C interrupts it.", action) },
	}
	if !flags.readOnly {
		o.Verbs = screenVerbs{a.Deps, c}
	}
	return tui.Run(ctx, o, display)
}
