package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
)

// ErrNotFound means that no job has the name.
var ErrNotFound = errors.New("not found")

// Catalog is all kinds of job.
type Catalog struct {
	Kinds []Kind
	Gangs Gangs
	Clock clock.PassiveClock
	// ChooseTopology names the topology that has a level: the one given, or else the only one.
	ChooseTopology func(ctx context.Context, reader client.Reader, name, level string) (string, error)

	brief bool
}

// Registry returns the fixed facts of all kinds.
func (c Catalog) Registry() (kinds workload.Kinds) {
	for _, kind := range c.Kinds {
		kinds = append(kinds, kind.Info())
	}
	return kinds
}

// Brief returns a catalog that reads less, for those who use no object of a job's tree.
func (c Catalog) Brief() Catalog {
	c.brief = true
	return c
}

// List returns the matching jobs of all kinds that the cluster serves, by namespace and name.
func (c Catalog) List(ctx context.Context, reader client.Reader, q Query) ([]*view.Job, error) {
	jobs, _, err := c.Survey(ctx, reader, q)
	return jobs, err
}

// Survey is List with a caveat, which is empty unless the user may not list some kinds. Show it with an empty list.
func (c Catalog) Survey(ctx context.Context, reader client.Reader, q Query) (jobs []*view.Job, caveat string, err error) {
	jobs, denied, err := c.list(ctx, reader, c.Kinds, q)
	if err != nil {
		return nil, "", err
	}
	if denied != nil {
		caveat = "There may be jobs of kinds that you may not list: " + denied.Error()
	}
	return jobs, caveat, c.Gangs.Recorded(ctx, reader, q.Namespace, jobs)
}

// list passes over the kinds that the user may not read, unless that is all of them, and returns the first such refusal apart.
func (c Catalog) list(ctx context.Context, reader client.Reader, kinds []Kind, q Query) (jobs []*view.Job, denied, err error) {
	served := false
	q.Brief = q.Brief || c.brief
	wrapped := map[types.UID]bool{}
	for _, kind := range kinds {
		switch found, err := kind.View(ctx, reader, q, c.Clock.Now()); {
		case meta.IsNoMatchError(err):
		case deniedKind(err, kind.Info()):
			denied = cmp.Or(denied, err)
		case err != nil:
			return nil, nil, err
		default:
			jobs, served = append(jobs, found...), true
		}
	}
	if !served {
		return nil, nil, cmp.Or(denied, kube.ErrNotInstalled)
	}
	for _, j := range jobs {
		if j.Wraps != nil {
			wrapped[j.Wraps.Object.GetUID()] = true
		}
	}
	jobs = slices.DeleteFunc(jobs, func(j *view.Job) bool { return wrapped[j.Object.GetUID()] })
	slices.SortStableFunc(jobs, func(a, b *view.Job) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return jobs, denied, nil
}

// deniedKind tells a refusal to list the jobs themselves from one to list their children.
func deniedKind(err error, kind workload.Kind) bool {
	var status *apierrors.StatusError
	if !kube.Denied(err) || !errors.As(err, &status) || status.ErrStatus.Details == nil {
		return false
	}
	return status.ErrStatus.Details.Group == kind.Group && status.ErrStatus.Details.Kind == kind.Resource
}

// Get finds one job by NAME or KIND/NAME.
func (c Catalog) Get(ctx context.Context, reader client.Reader, namespace, ref string) (*view.Job, error) {
	job, err := c.find(ctx, reader, namespace, ref)
	if err != nil {
		return nil, err
	}
	return job, c.Gangs.Recorded(ctx, reader, namespace, []*view.Job{job})
}

func (c Catalog) find(ctx context.Context, reader client.Reader, namespace, ref string) (*view.Job, error) {
	kinds, name, err := c.parse(ref)
	if err != nil {
		return nil, err
	}
	jobs, denied, err := c.list(ctx, reader, kinds, Query{Namespace: namespace, Name: name})
	switch {
	case err != nil:
		return nil, err
	case len(jobs) == 0 && denied != nil:
		return nil, fmt.Errorf("job %q %w in namespace %s, among the kinds that you may read: %s", name, ErrNotFound, namespace, denied.Error())
	case len(jobs) == 0:
		return nil, fmt.Errorf("job %q %w in namespace %s; see kubectl grove job list -A", name, ErrNotFound, namespace)
	case len(jobs) > 1:
		return nil, fmt.Errorf("%s is both a %s and a %s; say which, as in %s", name, jobs[0].Kind, jobs[1].Kind, kube.Ref(jobs[0].Object))
	}
	return jobs[0], nil
}

func (c Catalog) parse(ref string) (kinds []Kind, name string, err error) {
	kindName, name, qualified := strings.Cut(ref, "/")
	if !qualified {
		name = ref
	}
	if name == "" {
		return nil, "", errors.New("the job's name is empty; give NAME or KIND/NAME")
	}
	var known []string
	for _, kind := range c.Kinds {
		info := kind.Info()
		known = append(known, info.Names[0])
		if !qualified || slices.Contains(info.Names, strings.TrimSuffix(strings.ToLower(kindName), "."+info.Group)) {
			kinds = append(kinds, kind)
		}
	}
	if len(kinds) == 0 {
		return nil, "", fmt.Errorf("%q is no kind of job; choose among %s", kindName, strings.Join(known, ", "))
	}
	return kinds, name, nil
}

// KindOf returns the kind of a job that the catalog found.
func (c Catalog) KindOf(j *view.Job) Kind {
	gvk := j.Object.GetObjectKind().GroupVersionKind()
	return c.Kinds[slices.IndexFunc(c.Kinds, func(kind Kind) bool { return kind.Info().GroupVersionKind == gvk })]
}

// Explain is Get with the fullest findings that the user's rights allow.
func (c Catalog) Explain(ctx context.Context, reader client.Reader, namespace, ref string, now time.Time) (*view.Job, error) {
	job, err := c.find(ctx, reader, namespace, ref)
	if err != nil {
		return nil, err
	}
	stalled := job.Stalled
	if !job.Foreign {
		err = c.Gangs.Current(ctx, reader, job, now)
	}
	if job.Foreign || kube.Denied(err) {
		err = c.Gangs.Recorded(ctx, reader, namespace, []*view.Job{job})
	}
	if err != nil || job.Foreign || job.Stalled == "" {
		return job, err
	}

	unattended := view.Finding{
		Cause: view.NotReconciled, Subject: "job " + job.Name, Detail: job.Stalled + ", and the Grove agent is not running",
		Remedy: fmt.Sprintf("run kubectl grove reconcile %s -n %s, or install the agent with kubectl grove install", ref, namespace),
	}
	switch holder, err := lease.Current(ctx, reader, now); {
	case kube.Denied(err) && !job.Seen:
		unattended.Detail = job.Stalled + ", and no reconciler has acted on its spec yet"
		unattended.Remedy = "if this lasts, ask a cluster administrator to run kubectl grove check"
		job.Add(unattended)
	case err != nil && !kube.Denied(err):
		return nil, err
	case err == nil && holder.Identity == "" && job.Seen && job.Stalled == stalled && len(job.Findings) > 0 && job.Findings[0].Cause.Outside():
		// A pass would change nothing now, so this is no cause of its own.
		job.Findings[0].Remedy = strings.TrimPrefix(job.Findings[0].Remedy+"; then, as the Grove agent is not running, run kubectl grove reconcile -n "+namespace, "; ")
	case err == nil && holder.Identity == "":
		job.Add(unattended)
	case len(job.Findings) == 0:
		job.Add(view.Finding{Cause: view.Progressing, Subject: unattended.Subject, Detail: job.Stalled + "; a reconciler is running, and handles that next"})
	}
	return job, nil
}
