package cli

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
)

// Host is what a plugin's commands get from the root command, so that they behave as its own do.
type Host struct{ app *app }

// Group makes a command that only holds others.
func Group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := group(name, short, example)
	cmd.AddCommand(commands...)
	return cmd
}

// Out takes results.
func (h Host) Out() io.Writer { return h.app.Out }

// In is the standard input.
func (h Host) In() io.Reader { return h.app.In }

// ErrOut takes everything else.
func (h Host) ErrOut() io.Writer { return h.app.ErrOut }

// Now is the time.
func (h Host) Now() time.Time { return h.app.Clock.Now() }

// JobKinds are all that Grove knows.
func (h Host) JobKinds() workload.Kinds { return h.app.Jobs.Registry() }

// Say prints one line of the result, made safe for a terminal.
func (h Host) Say(format string, args ...any) { h.app.say(format, args...) }

// Note is Say for what is not the result.
func (h Host) Note(format string, args ...any) { h.app.note(format, args...) }

// Warn prints warnings.
func (h Host) Warn(warnings ...string) { h.app.warn(warnings...) }

// Confirm asks a question, unless yes answers it, and fails unless the user agrees.
func (h Host) Confirm(ctx context.Context, yes bool, question string) error {
	return h.app.confirm(ctx, yes, question)
}

// WriteData prints a result as "json" or "yaml". NewData offers more.
func (h Host) WriteData(format string, value any) error { return encodeData(h.app.Out, format, value) }

// Connection is the cluster that the root command's flags name.
type Connection struct {
	client.Client
	// Namespace is the one of --namespace or of the context.
	Namespace string

	app     *app
	cluster *cluster
}

// Connect opens the connection.
func (h Host) Connect(ctx context.Context) (*Connection, error) {
	c, err := h.app.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Connection{c.WithWatch, c.namespace, h.app, c}, nil
}

// APIGroups makes the connection a job.Discoverer.
func (c *Connection) APIGroups(ctx context.Context) (metav1.APIGroupList, error) {
	return c.cluster.APIGroups(ctx)
}

// Jobs lists the jobs of all kinds and namespaces.
func (c *Connection) Jobs(ctx context.Context) ([]*view.Job, error) {
	return c.app.Jobs.Brief().List(ctx, c, job.Query{})
}

// Reconcile lets the jobs of a namespace, or of all if it is empty, react to a change, where no agent runs.
// It only warns of a failure, since the change itself has been made.
func (c *Connection) Reconcile(ctx context.Context, namespace string) {
	d, err := c.app.newDriver(c.cluster, engine.Options{Scope: engine.Scope{Namespace: namespace}})
	if err == nil {
		defer d.close()
		d.optional = true
		err = d.settle(ctx, time.Time{})
	}
	if err != nil {
		c.app.warn("could not reconcile the jobs of " + cmp.Or(namespace, "all namespaces") + ": " + kube.Explain(err).Error())
	}
}

// DryRun is a command's --dry-run.
type DryRun struct{ mode dryRun }

// NewDryRun adds the flag.
func NewDryRun(cmd *cobra.Command) *DryRun {
	d := &DryRun{}
	d.mode.addTo(cmd)
	return d
}

// On reports whether nothing is to be stored.
func (d *DryRun) On() bool { return d.mode != dryRunNone }

// Local reports whether no write is to be sent at all.
func (d *DryRun) Local() bool { return d.mode == dryRunClient }

// Writer returns the client for the writes that are sent.
func (d *DryRun) Writer(c *Connection) client.Client { return c.cluster.writer(d.mode) }

// Suffix labels a line of output as kubectl does.
func (d *DryRun) Suffix() string { return d.mode.suffix() }

// Output is a command's -o, with kubectl's formats.
type Output struct{ flags output }

// NewOutput adds the flag.
func NewOutput(cmd *cobra.Command, hasWide bool) Output { return Output{newOutput(cmd, hasWide)} }

// Chosen reports whether objects are to be printed in place of the command's own text. It fails for an unknown format.
func (o Output) Chosen() (bool, error) {
	printer, err := o.flags.printer()
	return printer != nil, err
}

// Print writes one object in the chosen format.
func (o Output) Print(w io.Writer, obj *unstructured.Unstructured) error {
	printer, err := o.flags.ToPrinter()
	if err != nil {
		return err
	}
	return printer.PrintObj(obj, w)
}

// PrintList writes objects, which must know their kind, as one List in the chosen format.
func (o Output) PrintList(w io.Writer, objects []client.Object) error {
	printer, err := o.flags.ToPrinter()
	if err != nil {
		return err
	}
	return printList(w, printer, objects)
}
