package quota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// retryAfter spaces the attempts of a gang that the API server refused against
// our count. Each attempt changes the quota, and so would bring on the next.
const retryAfter = 30 * time.Second

// Gate creates gangs' minimums whole or not at all, one gang of a namespace at a time.
type Gate struct {
	client client.Client
	live   client.Reader
	clock  clock.PassiveClock
	turns  keymutex.KeyMutex

	mu      sync.Mutex
	refused map[client.ObjectKey]refusal
}

type refusal struct {
	until    time.Time
	shortage *Shortage
}

// NewGate takes a client that reads ResourceQuotas from a cache, and a reader that does not.
func NewGate(cached client.Client, live client.Reader, c clock.PassiveClock) *Gate {
	return &Gate{client: cached, live: live, clock: c, turns: keymutex.NewHashed(64), refused: map[client.ObjectKey]refusal{}}
}

// Gang is a minimum that lacks pods.
type Gang struct {
	// Object carries the ticket.
	Object client.Object
	// Missing holds the pods to create, those of one template together.
	Missing [][]*corev1.Pod
	// Gated holds the pods that exist and have no node. They are deleted if the gang must wait.
	Gated []*corev1.Pod
}

// Create makes the pods of one namespace's gangs, and returns those that it made.
// It begins no further gang once it has made budget pods. A gang that must wait
// yields a *Shortage. Peers lists all gangs of the namespace.
func (g *Gate) Create(ctx context.Context, namespace string, gangs []Gang, budget int, peers func() ([]client.Object, error)) ([]*corev1.Pod, error) {
	if len(gangs) == 0 {
		return nil, nil
	}
	var quotas corev1.ResourceQuotaList
	if err := g.client.List(ctx, &quotas, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	if len(quotas.Items) == 0 {
		var pods []*corev1.Pod
		for _, gang := range gangs {
			if len(pods) < budget {
				pods = append(pods, slices.Concat(gang.Missing...)...)
			}
		}
		return kube.CreatePods(ctx, g.client, pods)
	}

	g.turns.LockKey(namespace)
	defer g.turns.UnlockKey(namespace) //nolint:errcheck // always nil
	line, err := peers()
	if err != nil {
		return nil, err
	}
	line = slices.DeleteFunc(line, func(peer client.Object) bool {
		return peer.GetAnnotations()[AnnotationTicket] == "" || kube.Paused(peer)
	})
	slices.SortFunc(line, byAge)

	var created []*corev1.Pod
	var errs []error
	stale := true
	for _, gang := range gangs {
		if len(created) >= budget {
			break
		}
		if stale {
			// Admission charges a quota as it accepts a pod, so a live read is exact.
			if err := g.live.List(ctx, &quotas, client.InNamespace(namespace)); err != nil {
				return created, errors.Join(append(errs, fmt.Errorf("list ResourceQuotas: %w", err))...)
			}
		}
		pods, err := g.admit(ctx, gang, quotas.Items, ticketsBefore(gang.Object, line))
		created, errs, stale = append(created, pods...), append(errs, err), len(pods) > 0
		if shortage := (*Shortage)(nil); err != nil && !errors.As(err, &shortage) {
			break
		}
		if err == nil {
			line = slices.DeleteFunc(line, func(peer client.Object) bool { return peer.GetName() == gang.Object.GetName() })
		}
	}
	return created, errors.Join(errs...)
}

func byAge(a, b client.Object) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time),
		cmp.Compare(kube.JobOf(a), kube.JobOf(b)),
		kube.CompareNumbered(a.GetName(), b.GetName()),
	)
}

func ticketsBefore(gang client.Object, line []client.Object) []Ticket {
	var tickets []Ticket
	for _, peer := range line {
		if byAge(peer, gang) >= 0 {
			break
		}
		if ticket, ok := ParseTicket(peer.GetName(), peer.GetAnnotations()); ok {
			tickets = append(tickets, ticket)
		}
	}
	return tickets
}

func (g *Gate) admit(ctx context.Context, gang Gang, quotas []corev1.ResourceQuota, older []Ticket) ([]*corev1.Pod, error) {
	if shortage := g.recentRefusal(gang); shortage != nil {
		return nil, g.wait(ctx, gang, shortage, nil)
	}
	// The templates settle most cases without a request. Only a dry run shows
	// what LimitRanges and injected sidecars add.
	for _, admitted := range []bool{false, true} {
		cost := Cost{}
		for _, pods := range gang.Missing {
			sample := pods[0]
			if admitted {
				sample = sample.DeepCopy()
				if err := g.client.Create(ctx, sample, client.DryRunAll); Exceeded(err) {
					return nil, g.wait(ctx, gang, &Shortage{Message: err.Error()}, nil)
				} else if err != nil {
					return nil, errors.Join(kube.Refused("create", sample, err), g.setTicket(ctx, gang, nil))
				}
			}
			cost.Add(quotas, sample, len(pods))
		}
		if shortage := Judge(quotas, cost, older); shortage != nil {
			return nil, g.wait(ctx, gang, shortage, cost)
		}
	}

	created, err := kube.CreatePods(ctx, g.client, slices.Concat(gang.Missing...))
	if i := slices.IndexFunc(kube.Flatten(err), Exceeded); i >= 0 {
		shortage := &Shortage{Message: errors.Unwrap(kube.Flatten(err)[i]).Error()}
		g.rememberRefusal(gang, shortage)
		gang.Gated = slices.Concat(gang.Gated, created)
		return nil, g.wait(ctx, gang, shortage, nil)
	}
	return created, errors.Join(err, g.setTicket(ctx, gang, nil))
}

// wait gives back what the gang holds, and keeps its place in line if its cost is known and can ever fit.
func (g *Gate) wait(ctx context.Context, gang Gang, shortage *Shortage, cost Cost) error {
	if shortage.Never {
		cost = nil
	}
	return errors.Join(
		fmt.Errorf("gang %s: %w", gang.Object.GetName(), shortage),
		kube.Each(gang.Gated, func(pod *corev1.Pod) error { return kube.Delete(ctx, g.client, pod) }),
		g.setTicket(ctx, gang, cost),
	)
}

func (g *Gate) setTicket(ctx context.Context, gang Gang, cost Cost) error {
	annotations := kube.Without(gang.Object.GetAnnotations(), AnnotationTicket)
	if cost != nil {
		annotations = kube.Merge(annotations, map[string]string{AnnotationTicket: cost.String()})
	}
	if maps.Equal(annotations, gang.Object.GetAnnotations()) {
		return nil
	}
	changed := kube.Copy(gang.Object)
	changed.SetAnnotations(annotations)
	return kube.Refused("update", changed, client.IgnoreNotFound(g.client.Patch(ctx, changed, client.MergeFrom(gang.Object))))
}

func (g *Gate) rememberRefusal(gang Gang, shortage *Shortage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.refused[client.ObjectKeyFromObject(gang.Object)] = refusal{g.clock.Now().Add(retryAfter), shortage}
}

func (g *Gate) recentRefusal(gang Gang) *Shortage {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.refused, func(_ client.ObjectKey, r refusal) bool { return !g.clock.Now().Before(r.until) })
	return g.refused[client.ObjectKeyFromObject(gang.Object)].shortage
}
