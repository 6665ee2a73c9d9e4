package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Lister is what one list command does differently from the others.
type Lister struct {
	// Noun is what is listed, in the plural.
	Noun string
	// Namespaced adds -A, and with it the column NAMESPACE.
	Namespaced bool
	// Hint follows the notice that nothing was found, unless a selector was given.
	Hint string
	// Filtered, if set, reports whether a flag of the command's own leaves out rows, as -l does.
	Filtered func() bool
	// Read returns the table. With -w it is called again when something changes that it has read.
	Read func(context.Context, client.Reader, ListQuery) (Listing, error)
}

// ListQuery is what the flags of a list command ask for.
type ListQuery struct {
	// Namespace is empty for all.
	Namespace string
	// Current is the namespace of --namespace or of the context, whatever is listed.
	Current  string
	Selector labels.Selector
	Wide     bool
	// Objects says that the rows' objects are printed, as by -o name, rather than a table.
	Objects bool
}

// Options selects the objects.
func (q ListQuery) Options() []client.ListOption {
	return []client.ListOption{client.InNamespace(q.Namespace), client.MatchingLabelsSelector{Selector: q.Selector}}
}

// Listing is a table of objects. A watch does not count the columns AGE and RUNTIME as a change, and marks a deletion in STATUS.
type Listing struct {
	Header []string
	Rows   []ListRow
	// Caveat follows the notice that nothing was found.
	Caveat string
}

// ListRow is one object, which must know its kind, and its line of the table.
type ListRow struct {
	Object client.Object
	Cells  []string
}

// List makes cmd a list command as kubectl get is one: with -A, -l, -o, --no-headers and -w.
func (h Host) List(cmd *cobra.Command, lister Lister) *cobra.Command {
	l := &listCommand{app: h.app, Lister: lister, output: newOutput(cmd, true), watch: NewWatch(cmd)}
	flags := cmd.Flags()
	if lister.Namespaced {
		flags.BoolVarP(&l.allNamespaces, "all-namespaces", "A", false, "list the "+lister.Noun+" of all namespaces")
	}
	flags.StringVarP(&l.selector, "selector", "l", "", "list only "+lister.Noun+" with these labels")
	flags.BoolVar(&l.noHeaders, "no-headers", false, "leave out the header line")
	flags.BoolVar(&l.events, "output-watch-events", false, "with -w, say of each change whether it is ADDED, MODIFIED or DELETED")
	cmd.Args = names(0, 0)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return l.run(cmd.Context()) }
	noFiles(cmd)
	return cmd
}

type listCommand struct {
	*app
	Lister
	allNamespaces, noHeaders, events bool
	selector                         string
	output                           output
	watch                            *Watch
}

func (l *listCommand) run(ctx context.Context) error {
	printer, err := l.output.printer()
	if err != nil {
		return err
	}
	if l.events && !l.watch.On() {
		return errors.New("--output-watch-events describes the changes of a watch; add -w, or drop it")
	}
	q := ListQuery{Wide: l.output.wide(), Objects: printer != nil}
	if q.Selector, err = ParseSelector(l.selector); err != nil {
		return err
	}
	c, err := Host{l.app}.Connect(ctx)
	if err != nil {
		return err
	}
	if q.Current = c.Namespace; l.Namespaced {
		q.Namespace = c.cluster.scope(l.allNamespaces)
	}

	changes := &changePrinter{
		out: l.Out, printer: printer, watching: l.watch.On(), gone: "Deleted",
		noHeaders: l.noHeaders, events: l.events, managedFields: l.output.JSONYamlPrintFlags.ShowManagedFields,
	}
	if l.filtered(q) {
		// It may only have ceased to match.
		changes.gone = "Gone"
	}
	first := true
	return l.watch.Run(ctx, c, func(ctx context.Context, reader client.Reader) error {
		listing, err := l.Read(ctx, reader, q)
		if err != nil {
			return err
		}
		if printer != nil && !l.watch.On() {
			return printList(l.Out, printer, listing.objects())
		}
		if first && len(listing.Rows) == 0 {
			l.noteEmpty(q)
			l.noteCaveat(listing.Caveat)
		}
		first = false
		return changes.print(l.lines(listing))
	})
}

func (l *listCommand) filtered(q ListQuery) bool {
	return !q.Selector.Empty() || l.Filtered != nil && l.Filtered()
}

func (l *listCommand) noteEmpty(q ListQuery) {
	notice := "No " + l.Noun + " found"
	if q.Namespace != "" {
		notice += " in namespace " + q.Namespace
	}
	if notice += "."; l.Hint != "" && !l.filtered(q) {
		notice += " " + l.Hint
	}
	l.note("%s", notice)
}

func (a *app) noteCaveat(caveat string) {
	if caveat != "" {
		a.note("%s", caveat)
	}
}

func (l *listCommand) lines(listing Listing) (header []string, lines []line) {
	if header = listing.Header; l.allNamespaces {
		header = append([]string{"NAMESPACE"}, header...)
	}
	for _, row := range listing.Rows {
		if l.allNamespaces {
			row.Cells = append([]string{row.Object.GetNamespace()}, row.Cells...)
		}
		lines = append(lines, line{id: identify(row.Object), ListRow: row})
	}
	return header, lines
}

func (l Listing) objects() []client.Object {
	objects := make([]client.Object, len(l.Rows))
	for i, row := range l.Rows {
		objects[i] = row.Object
	}
	return objects
}
