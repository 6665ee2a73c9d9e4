package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// selection is the flags by which a verb picks jobs other than by name.
type selection struct {
	verb                               string
	selector                           string
	all, allNamespaces, ignoreNotFound bool
	states                             stateFilter
	flags                              *pflag.FlagSet
}

func (s *selection) addTo(cmd *cobra.Command) {
	s.verb = cmd.Name()
	if s.verb == "wait" {
		s.verb += " for"
	}
	flags := cmd.Flags()
	s.flags = flags
	flags.BoolVar(&s.all, "all", false, s.verb+" all jobs in the namespace")
	flags.StringVarP(&s.selector, "selector", "l", "", s.verb+" the jobs with these labels")
	flags.BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "with -l, --status or --all, select jobs in all namespaces")
	s.states.addTo(cmd, s.verb)
}

func (s *selection) check(refs []string) error {
	// A blank selector matches everything, and is what a script with unset variables passes.
	switch ways := count(len(refs) > 0, strings.TrimSpace(s.selector) != "", s.all); {
	case ways == 0 && (!s.states.on() || s.flags.Changed("selector")):
		return fmt.Errorf("say what to %s: name a job, or give -l, --status or --all", s.verb)
	case ways > 1:
		return errors.New("job names, -l and --all cannot be combined; give only one of them")
	case s.states.on() && len(refs) > 0:
		return errors.New("job names and --status cannot be combined; give only one of them")
	case s.allNamespaces && len(refs) > 0:
		return errors.New("a job cannot be looked up by name across namespaces; drop the name or -A")
	}
	_, err := ParseSelector(s.selector)
	return err
}

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

// pick fails if any name is wrong, before anything is done to the others. It says so if nothing matches.
func (a *app) pick(ctx context.Context, c *cluster, refs []string, s selection) (jobs []*view.Job, err error) {
	var caveat string
	if len(refs) == 0 {
		selector, err := ParseSelector(s.selector)
		if err != nil {
			return nil, err
		}
		if jobs, caveat, err = a.Jobs.Brief().Survey(ctx, c, job.Query{Namespace: c.scope(s.allNamespaces), Selector: selector}); err != nil {
			return nil, err
		}
		jobs = s.states.keep(jobs)
	}
	for _, ref := range refs {
		switch j, err := a.Jobs.Brief().Get(ctx, c, c.namespace, ref); {
		case s.ignoreNotFound && errors.Is(err, job.ErrNotFound):
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(jobs, func(other *view.Job) bool { return other.Object.GetUID() == j.Object.GetUID() }):
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 {
		a.note("No matching jobs found in %s.", s.where(c))
		a.noteCaveat(caveat)
	}
	return jobs, nil
}

// pickUnfinished is pick for the verbs that a job which has ended refuses. A selector passes over those.
func (a *app) pickUnfinished(ctx context.Context, c *cluster, refs []string, s selection) ([]*view.Job, error) {
	jobs, err := a.pick(ctx, c, refs, s)
	if len(refs) > 0 {
		return jobs, err
	}
	picked := len(jobs)
	if jobs = slices.DeleteFunc(jobs, func(j *view.Job) bool { return j.State.Over() }); len(jobs) < picked {
		a.note("Skipping %s that finished.", view.Plural(picked-len(jobs), "job"))
	}
	return jobs, err
}

func (s *selection) where(c *cluster) string {
	if s.allNamespaces {
		return "any namespace"
	}
	return "namespace " + c.namespace
}

// question asks whether to apply the verb to the jobs.
func (s *selection) question(c *cluster, jobs []*view.Job) string {
	var named []string
	for _, j := range jobs {
		pods := j.Remaining
		if s.verb == "delete" {
			pods += j.Supervisors
		}
		named = append(named, fmt.Sprintf("%s (%s)", s.name(j), view.Plural(pods, "pod")))
	}
	question := strings.ToUpper(s.verb[:1]) + s.verb[1:] + " " + view.Some(named)
	if s.allNamespaces {
		return question + "?"
	}
	return question + " in " + s.where(c) + "?"
}

func (s *selection) name(j *view.Job) string {
	if s.allNamespaces {
		return j.Namespace + "/" + j.Name
	}
	return j.Name
}

// label names an object in a line of output, after its namespace if there may be several.
func (s *selection) label(obj client.Object) string {
	if s.allNamespaces {
		return obj.GetNamespace() + " " + kube.Ref(obj)
	}
	return kube.Ref(obj)
}
