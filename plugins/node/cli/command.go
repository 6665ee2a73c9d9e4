// Package cli shows what the nodes report: topology node, the Nodes tab, and the usage of job get -o wide.
package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
)

type command struct {
	root.Host
	format    string
	noHeaders bool
}

// Command is kubectl grove topology node.
func Command(host root.Host) *cobra.Command {
	o := &command{Host: host}
	cmd := &cobra.Command{
		Use:     "node [NAME]",
		Aliases: []string{"nodes"},
		Short:   "Show a node's sockets, NUMA nodes and pinned CPUs, and what its pods use",
		Long: `Show a node's sockets, NUMA nodes and pinned CPUs, and what its pods use. Without a name, list all nodes.
The nodes report once you have run kubectl grove install --enable node.`,
		Example: "  kubectl grove topology node\n  kubectl grove topology node gpu-7\n  kubectl grove topology node gpu-7 -o json",
		RunE:    func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), args) },
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("unexpected argument %q; see %s --help", args[1], cmd.CommandPath())
			}
			return nil
		},
	}
	cmd.ValidArgsFunction = o.complete
	cmd.Flags().StringVarP(&o.format, "output", "o", "", "json or yaml")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the header line of the list")
	return cmd
}

func (o *command) complete(cmd *cobra.Command, args []string, prefix string) (names []string, _ cobra.ShellCompDirective) {
	var nodes metav1.PartialObjectMetadataList
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if c, err := o.Connect(cmd.Context()); err == nil && len(args) == 0 && c.List(cmd.Context(), &nodes) == nil {
		for _, node := range nodes.Items {
			if strings.HasPrefix(node.Name, prefix) {
				names = append(names, node.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (o *command) run(ctx context.Context, args []string) error {
	if o.format != "" && o.format != "json" && o.format != "yaml" {
		return fmt.Errorf("--output=%q: choose json or yaml", o.format)
	}
	name := ""
	if len(args) > 0 {
		// kubectl get nodes -o name prints this form.
		if name = strings.TrimPrefix(args[0], "node/"); len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("%q cannot be a node's name; see kubectl grove topology node", args[0])
		}
	}
	c, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	if name == "" {
		return o.list(ctx, c)
	}
	r, err := readReport(ctx, c, name, o.Now())
	if err != nil {
		return err
	}
	if o.format != "" {
		return o.WriteData(o.format, r)
	}
	text, err := r.draw(o.Now())
	if err != nil {
		return err
	}
	_, err = io.WriteString(o.Out(), text)
	for _, note := range r.Notes {
		o.Note("%s", note)
	}
	return err
}

func (o *command) list(ctx context.Context, reader client.Reader) error {
	nodes, err := readOverviews(ctx, reader, o.Now())
	if err != nil {
		return err
	}
	if o.format != "" {
		reports := make([]*Report, len(nodes))
		for i, node := range nodes {
			reports[i] = node.Report
		}
		return o.WriteData(o.format, reports)
	}
	page := nodesPage(nodes, o.Now())
	if len(page.Rows) == 0 {
		o.Note("%s", page.Notes[0])
		return nil
	}
	table := view.Table{Header: page.Header, NoHeader: o.noHeaders}
	for _, row := range page.Rows {
		table.Add(row.Cells...)
	}
	return table.Write(o.Out())
}
