// Package cli holds kubectl grove openstack, and the plugin's tab of the status screen.
package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

var errNotServed = errors.New("the OpenStack plugin is not enabled in this cluster; run: kubectl grove install --enable openstack")

// Command is kubectl grove openstack.
func Command(host root.Host) *cobra.Command {
	return root.Group("openstack", "Inspect, scale, configure and deploy an OpenStack cloud",
		"  kubectl grove openstack lint -f cloud/\n  kubectl grove openstack status -n openstack\n  kubectl grove openstack scale Compute --replicas 5",
		newStatus(host), newAddresses(host), newScale(host), newRemoveHost(host), newLint(host),
		newGenerate(host),
		newVersions(host), newDiff(host),
		newDeploy(host),
		newBackup(host), newRestore(host),
	)
}

// cloud is the objects of this API, in the order of api.Kinds and then of their names.
type cloud []api.Object

// readCloud leaves out the confidential kinds that the user may not read, unless they are needed.
func readCloud(ctx context.Context, reader client.Reader, namespace string, needed ...api.Object) (cloud, error) {
	var all cloud
	for _, kind := range api.Kinds() {
		objects, err := director.List(ctx, reader, kind.Object, namespace)
		isNeeded := slices.ContainsFunc(needed, func(obj api.Object) bool { return api.KindOf(obj).Kind == kind.Kind })
		if api.Confidential(kind.Object) && !isNeeded && apierrors.IsForbidden(err) {
			continue
		}
		if kube.Absent(err) {
			return nil, errNotServed
		}
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

func only[T api.Object](all cloud) []T {
	var picked []T
	for _, obj := range all {
		if obj, ok := obj.(T); ok {
			picked = append(picked, obj)
		}
	}
	return picked
}

// listing is the flags of a command that prints a table.
type listing struct {
	allNamespaces, noHeaders bool
	output                   *root.Data
	format                   *pflag.Flag
	// data says that the result is to be printed by output, in place of a table.
	data bool
}

func (l *listing) addTo(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&l.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
	cmd.Flags().BoolVar(&l.noHeaders, "no-headers", false, "do not print the header line")
	l.output = root.NewData(cmd)
	l.format = cmd.Flags().Lookup("output")
}

func (l *listing) wide() bool { return l.format.Value.String() == "wide" }

// read also returns the words for where it looked.
func (l *listing) read(ctx context.Context, host root.Host, needed ...api.Object) (all cloud, where string, err error) {
	if !l.wide() {
		if l.data, err = l.output.Chosen(); err != nil {
			return nil, "", err
		}
	}
	c, err := host.Connect(ctx)
	if err != nil {
		return nil, "", err
	}
	namespace, where := c.Namespace, "namespace "+c.Namespace
	if l.allNamespaces {
		namespace, where = "", "any namespace"
	}
	all, err = readCloud(ctx, c, namespace, needed...)
	return all, where, err
}

// row puts the namespace before the cells, if there are several.
func (l *listing) row(namespace string, cells ...string) []string {
	if l.allNamespaces {
		return append([]string{namespace}, cells...)
	}
	return cells
}

// completeWith completes at most so many of the names that pick finds in the namespace, or any number if most is negative.
func completeWith(host root.Host, most int, pick func(cloud) []string) cobra.CompletionFunc {
	return host.CompleteNames(most, func(ctx context.Context, c *root.Connection, _ root.Position) ([]string, error) {
		all, err := readCloud(ctx, c, c.Namespace)
		return pick(all), err
	})
}
