// Package cli holds the backup commands, and the status screen's tab.
package cli

import (
	"context"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/plugins/backup"
	"github.com/kubectl-grove/grove/plugins/backup/cluster"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/pick"
	"github.com/kubectl-grove/grove/plugins/backup/restore"
)

// stream, as an address, is standard input or output.
const stream = "-"

// Command is kubectl grove backup.
func Command(host root.Host) *cobra.Command {
	cmd := root.Group("backup", "Back up jobs and other objects, verify the backups, and restore them",
		"  kubectl grove backup create team.tar.gz.age -n team --passphrase\n  kubectl grove backup diff team.tar.gz.age\n  kubectl grove backup restore team.tar.gz.age",
		newCreate(host), newList(host), newGet(host), newVerify(host), newDiff(host), newRestore(host),
		newDelete(host), newPrune(host), newSchedule(host))
	cmd.Aliases = []string{"backups"}
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, verb := range cmd.Commands() {
		if !verb.HasSubCommands() {
			verb.ValidArgsFunction = root.Files
		}
	}
	completeFlags(cmd)
	return cmd
}

func completeFlags(cmd *cobra.Command) {
	for _, flag := range []string{"identity", "passphrase-file", "recipients-file"} {
		root.CompleteFlag(cmd, flag, root.Files)
	}
	root.CompleteFlag(cmd, "cluster-scoped", root.Choices(object.ScopeNeeded, object.ScopeAll, object.ScopeNone))
	root.CompleteFlag(cmd, "existing", root.Choices(string(restore.Skip), string(restore.Update), string(restore.Recreate)))
	for _, below := range cmd.Commands() {
		completeFlags(below)
	}
}

const aBackup = "a backup: a file, or s3://BUCKET/KEY"

func connect(ctx context.Context, host root.Host) (*root.Connection, *cluster.Client, error) {
	c, err := host.Connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	client, err := cluster.New(c.RESTConfig())
	return c, client, err
}

func registry(host root.Host) object.Registry { return object.Registry(host.JobKinds()) }

// choice is the flags that pick from a backup and rename what they pick.
type choice struct {
	object.Selection
	only, namespaces, classes []string
}

func (c *choice) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	backup.AddFilterFlags(flags, &c.Selection)
	flags.StringArrayVar(&c.only, "only", nil, "select only this object, as KIND/NAME or NAMESPACE/KIND/NAME; may be repeated")
	flags.StringSliceVar(&c.namespaces, "map-namespace", nil, "map a namespace in the backup to another name in the cluster, as OLD:NEW; may be repeated")
	flags.StringSliceVar(&c.classes, "map-storage-class", nil, "map the storage class of claims and volumes to another one, as OLD:NEW; may be repeated")
}

// parse takes an explicit -n for --namespaces, by its old name or its new. The context's namespace selects nothing.
func (c *choice) parse(cmd *cobra.Command) (*pick.Filter, object.Mapping, error) {
	mapping, err := object.ParseMapping(c.namespaces, c.classes)
	if err != nil {
		return nil, mapping, err
	}
	if given := givenNamespace(cmd); given != "" && len(c.Namespaces) == 0 {
		for old, renamed := range mapping.Namespaces {
			if renamed == given {
				c.Namespaces = append(c.Namespaces, old)
			}
		}
		if len(c.Namespaces) == 0 {
			c.Namespaces = []string{given}
		}
	}
	filter, err := pick.New(c.Selection, c.only)
	return filter, mapping, err
}

func givenNamespace(cmd *cobra.Command) string {
	if flag := cmd.Flag("namespace"); flag != nil && flag.Changed {
		return flag.Value.String()
	}
	return ""
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
