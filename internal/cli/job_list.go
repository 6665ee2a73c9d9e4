package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/view"
)

type listOptions struct {
	allNamespaces, noHeaders bool
	selector                 string
	output                   output
}

func (a *app) jobList() *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List jobs, with what each is waiting for",
		Example: "  kubectl grove job list\n  kubectl grove job list -A -l team=vision -o wide",
		Args:    names(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runJobList(cmd.Context(), o) },
	}
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "list the jobs of all namespaces")
	cmd.Flags().StringVarP(&o.selector, "selector", "l", "", "list only jobs with these labels")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the header line")
	o.output = newOutput(cmd, true)
	return cmd
}

func (a *app) runJobList(ctx context.Context, o listOptions) error {
	printer, err := o.output.printer()
	if err != nil {
		return err
	}
	selector, err := parseSelector(o.selector)
	if err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	jobs, err := a.Jobs.List(ctx, c, job.Query{Namespace: c.scope(o.allNamespaces), Selector: selector})
	switch {
	case err != nil:
		return err
	case printer != nil:
		return printList(a.Out, printer, objectsOf(jobs))
	case len(jobs) > 0:
		return a.jobTable(jobs, o).Write(a.Out)
	case o.allNamespaces:
		a.note("No jobs found.")
	default:
		a.note("No jobs found in namespace %s.", c.namespace)
	}
	return nil
}

func objectsOf(jobs []*view.Job) []client.Object {
	objects := make([]client.Object, len(jobs))
	for i, j := range jobs {
		objects[i] = j.Object
	}
	return objects
}

func (a *app) jobTable(jobs []*view.Job, o listOptions) *view.Table {
	columns := func(cells ...string) []string {
		if !o.output.wide() {
			cells = cells[:len(cells)-2]
		}
		if !o.allNamespaces {
			cells = cells[1:]
		}
		return cells
	}
	table := &view.Table{
		Header:   columns("NAMESPACE", "NAME", "KIND", "STATUS", "REPLICAS", "PODS", "GPUS", "AGE", "REASON", "ROLES", "DETAIL"),
		NoHeader: o.noHeaders,
	}
	for _, j := range jobs {
		reason, detail := "-", "-"
		if len(j.Findings) > 0 {
			reason, detail = string(j.Findings[0].Cause), j.Findings[0].Detail
		} else if !j.Seen && j.Stalled != "" {
			reason, detail = string(view.NotReconciled), j.Stalled
		}
		var roles []string
		for _, role := range j.Roles {
			roles = append(roles, role.Name+"="+role.Pods.String())
		}
		table.Add(columns(
			j.Namespace, j.Name, j.Kind, string(j.State), j.Replicas.String(), j.Pods.String(), strconv.FormatInt(j.GPUs, 10),
			view.Age(j.Object.GetCreationTimestamp().Time, a.Clock.Now()), reason, cmp.Or(strings.Join(roles, ","), "-"), detail,
		)...)
	}
	return table
}
