package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// grouping is the value of --by.
type grouping string

const (
	byJob    grouping = "job"
	byVolume grouping = "volume"
)

func (g *grouping) String() string { return string(*g) }
func (g *grouping) Type() string   { return "job|volume" }

func (g *grouping) Set(value string) error {
	if grouping(value) != byJob && grouping(value) != byVolume {
		return errors.New("choose job or volume")
	}
	*g = grouping(value)
	return nil
}

type command struct {
	root.Host
	filter
	by                       grouping
	job, selector, format    string
	allNamespaces, noHeaders bool
}

// Command is kubectl grove topology storage.
func Command(host root.Host) *cobra.Command {
	o := &command{Host: host, by: byJob}
	cmd := &cobra.Command{
		Use:   "storage [JOB]",
		Short: "Show which volumes each job uses, or which jobs each volume serves",
		Long: `Show the way from each job through its pods and claims to volumes and their handles on the array,
and whether the array has been told. It works for any CSI driver, with nothing installed.
A question about volumes (--by volume, --volume, --driver, --backend, --handle) covers all namespaces, unless you name one or a job.`,
		Example: `  kubectl grove topology storage llm
  kubectl grove topology storage --by volume
  kubectl grove topology storage --backend array-1    # who is hurt if this array fails?`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 1:
				return fmt.Errorf("unexpected argument %q; see %s --help", args[1], cmd.CommandPath())
			case slices.Contains(args, ""):
				return errors.New("the job's name is empty; give NAME or KIND/NAME, or nothing for all jobs")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			o.job = append(args, "")[0]
			return o.run(cmd.Context(), cmd.Flags().Changed("namespace"))
		},
	}
	flags := cmd.Flags()
	flags.Var(&o.by, "by", "a line for each claim of each job's pods, or for each volume")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show the pods of all namespaces")
	flags.StringVarP(&o.selector, "selector", "l", "", "show only the pods with these labels")
	flags.StringVar(&o.volume, "volume", "", "show only this PersistentVolume")
	flags.StringVar(&o.driver, "driver", "", "show only the volumes of this CSI driver")
	flags.StringVar(&o.backend, "backend", "", "show only the volumes whose handle is BACKEND.VOLUME")
	flags.StringVar(&o.handle, "handle", "", "show only the volumes whose handle holds this text")
	flags.StringVarP(&o.format, "output", "o", "", "wide, json or yaml")
	flags.BoolVar(&o.noHeaders, "no-headers", false, "leave out the header line")
	return cmd
}

func (o *command) run(ctx context.Context, namespaceNamed bool) error {
	selector, err := root.ParseSelector(o.selector)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]string{"", "wide", "json", "yaml"}, o.format):
		return fmt.Errorf("--output=%q: choose wide, json or yaml", o.format)
	case o.allNamespaces && o.job != "":
		return errors.New("a job is named within one namespace; drop the name or -A")
	}
	s, err := o.read(ctx, namespaceNamed)
	if err != nil {
		return err
	}
	if s.volumesDenied && o.driver+o.backend+o.handle != "" {
		return errors.New("you may not list persistentvolumes, which hold drivers and handles; ask a cluster administrator for that permission, or choose with --volume")
	}
	o.Warn(s.gaps()...)
	if o.job != "" {
		if s.pods = slices.DeleteFunc(s.pods, func(pod *corev1.Pod) bool { return !isNamed(jobOf(pod), o.job) }); len(s.pods) == 0 {
			return fmt.Errorf("no pod in namespace %s belongs to a job %q; see kubectl grove job list -A", s.namespace, o.job)
		}
	}
	s.pods = slices.DeleteFunc(s.pods, func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	uses := slices.DeleteFunc(s.uses(), func(u use) bool { return !o.picks(u.source) })
	if o.by == byVolume {
		return o.printVolumes(s, uses)
	}
	return o.printUses(s, uses)
}

// read looks at all namespaces for a question about volumes, since an answer for one would pass for the whole.
func (o *command) read(ctx context.Context, namespaceNamed bool) (*snapshot, error) {
	c, err := o.Connect(ctx)
	if err != nil {
		return nil, err
	}
	aboutVolumes := (o.by == byVolume || o.filter != filter{}) && o.job == "" && !namespaceNamed
	if o.allNamespaces || aboutVolumes {
		if s, err := read(ctx, c, ""); o.allNamespaces || !kube.Denied(err) {
			return s, err
		}
		o.Warn("you may not list the pods and claims of all namespaces, so this is only namespace " + c.Namespace)
	}
	return read(ctx, c, c.Namespace)
}

// isNamed compares kinds only where both have one: the pods of Grove's jobs do not tell theirs.
func isNamed(job, ref string) bool {
	if strings.Contains(job, "/") && strings.Contains(ref, "/") {
		return strings.EqualFold(job, ref)
	}
	return job != "" && path.Base(job) == path.Base(ref)
}

func (o *command) printUses(s *snapshot, uses []use) error {
	if o.wantsData() {
		return o.WriteData(o.format, items[use]{uses})
	}
	if len(uses) == 0 {
		o.Note("No pods with such volumes found%s.", where(s))
		return nil
	}
	l, faults := layout{namespaces: s.namespace == "", wide: o.format == "wide"}, problems{}
	table := view.Table{Header: l.useHeader(), NoHeader: o.noHeaders}
	for _, u := range uses {
		table.Add(l.useCells(u)...)
		faults.add(u.source, u.label)
	}
	defer o.Warn(faults.lines()...)
	return table.Write(o.Out())
}

func (o *command) printVolumes(s *snapshot, uses []use) error {
	volumes := slices.DeleteFunc(s.byVolume(uses), func(v volume) bool {
		return !o.picks(v.source) || (o.job+o.selector != "" && len(v.Pods) == 0)
	})
	if o.wantsData() {
		return o.WriteData(o.format, items[volume]{volumes})
	}
	if len(volumes) == 0 {
		o.Note("No such volumes found%s.", where(s))
		return nil
	}
	l, faults := layout{wide: o.format == "wide"}, problems{}
	table := view.Table{Header: volumeHeader(), NoHeader: o.noHeaders}
	for _, v := range volumes {
		table.Add(l.volumeCells(v)...)
		faults.add(v.source, v.label)
	}
	err := table.Write(o.Out())
	o.Note("%s", impact(volumes))
	o.Warn(faults.lines()...)
	return err
}

// items is the shape of -o json and -o yaml.
type items[T use | volume] struct {
	Items []T `json:"items"`
}

func (o *command) wantsData() bool { return o.format == "json" || o.format == "yaml" }

func where(s *snapshot) string {
	if s.namespace == "" {
		return ""
	}
	return " in namespace " + s.namespace
}
