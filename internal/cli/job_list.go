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

func (a *app) jobList() *cobra.Command {
	return Host{a}.List(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List jobs, with what each is waiting for",
		Example: "  kubectl grove job list\n  kubectl grove job list -A -l team=vision -o wide\n  kubectl grove job list --watch",
	}, Lister{Noun: "jobs", Namespaced: true, Read: a.listJobs})
}

func (a *app) listJobs(ctx context.Context, reader client.Reader, q ListQuery) (Listing, error) {
	jobs, caveat, err := a.Jobs.Brief().Survey(ctx, reader, job.Query{Namespace: q.Namespace, Selector: q.Selector})
	if err != nil {
		return Listing{}, err
	}
	columns := func(cells ...string) []string {
		if !q.Wide {
			cells = cells[:len(cells)-2]
		}
		return cells
	}
	listing := Listing{Header: columns("NAME", "KIND", "STATUS", "REPLICAS", "PODS", "GPUS", "AGE", "REASON", "ROLES", "DETAIL"), Caveat: caveat}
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
		listing.Rows = append(listing.Rows, ListRow{j.Object, columns(
			j.Name, j.Kind, string(j.State), j.Replicas.String(), j.Pods.String(), strconv.FormatInt(j.GPUs, 10),
			view.Age(j.Object.GetCreationTimestamp().Time, a.Clock.Now()), reason, cmp.Or(strings.Join(roles, ","), "-"), detail,
		)})
	}
	return listing, nil
}
