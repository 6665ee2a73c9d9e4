package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/view"
)

const (
	none = "<none>"
	// maxProblems keeps a provider that is down from burying the table.
	maxProblems = 3
)

// layout chooses a table's columns.
type layout struct{ namespaces, wide bool }

func (l layout) useHeader() []string {
	return l.useColumns("NAMESPACE", []string{"JOB", "POD", "CLAIM", "VOLUME", "HANDLE", "LABEL"}, "DRIVER", "PHASE", "NODE")
}

func (l layout) useCells(u use) []string {
	volume := cmp.Or(u.Volume, "<unbound>")
	if u.Claim == inlineClaim {
		volume = none
	}
	return l.useColumns(u.Namespace, []string{cmp.Or(u.Job, none), u.Pod, u.Claim, volume, orUnknown(u.Handle, u.source), string(u.State)},
		orUnknown(u.Driver, u.source), string(u.Phase), cmp.Or(u.Node, none))
}

func (l layout) useColumns(namespace string, cells []string, wide ...string) []string {
	if l.namespaces {
		cells = slices.Insert(cells, 0, namespace)
	}
	if l.wide {
		cells = append(cells, wide...)
	}
	return cells
}

func volumeHeader() []string {
	return []string{"VOLUME", "DRIVER", "HANDLE", "CLAIM", "JOBS", "PODS", "LABEL"}
}

func (l layout) volumeCells(v volume) []string {
	// The claim has the namespace.
	jobs := make([]string, len(v.Jobs))
	for i, job := range v.Jobs {
		jobs[i] = strings.TrimPrefix(job, v.namespace+"/")
	}
	named := view.Some(jobs)
	if l.wide {
		named = strings.Join(jobs, ", ")
	}
	return []string{
		cmp.Or(v.Volume, none), orUnknown(v.Driver, v.source), orUnknown(v.Handle, v.source), cmp.Or(v.Claim, none),
		cmp.Or(strings.ReplaceAll(named, ", ", ","), none), strconv.Itoa(len(v.Pods)), string(v.State),
	}
}

// orUnknown tells a field that is empty from one of a volume that could not be read.
func orUnknown(field string, src source) string {
	if src.Volume != "" && src.Driver == "" {
		return "<unknown>"
	}
	return cmp.Or(field, none)
}

// impact counts who depends on some volumes.
func impact(volumes []volume) string {
	jobs, pods := sets.New[string](), sets.New[string]()
	for _, v := range volumes {
		jobs.Insert(v.Jobs...)
		pods.Insert(v.Pods...)
	}
	return fmt.Sprintf("%s, used by %s of %s.", view.Plural(len(volumes), "volume"), view.Plural(pods.Len(), "pod"), view.Plural(jobs.Len(), "job"))
}

// problems gathers the volumes whose labels fail, by what is wrong.
type problems map[string]sets.Set[string]

func (p problems) add(src source, l label) {
	if l.Problem != "" {
		if p[l.Problem] == nil {
			p[l.Problem] = sets.New[string]()
		}
		p[l.Problem].Insert(src.Volume)
	}
}

func (p problems) lines() []string {
	var lines []string
	for problem, volumes := range p {
		lines = append(lines, "labels of "+view.Some(sets.List(volumes))+": "+problem)
	}
	if slices.Sort(lines); len(lines) > maxProblems {
		return append(lines[:maxProblems], fmt.Sprintf("and %d more; see kubectl get resourcetopologies -o wide", len(lines)-maxProblems))
	}
	return lines
}
