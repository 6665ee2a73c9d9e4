//go:build unix

package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-grove/grove/plugins/gang/admission"
)

// checkRefusal has the scheduler look for a placement of the minimum that it binds in whichever order it meets the pods.
// As in checkReleases, it must do so both with the pins and without.
func (t *trial) checkRefusal(ctx context.Context, refusal *admission.Wait) (outcome, error) {
	var wanted placement
	for _, r := range t.members() {
		wanted = append(wanted, slices.Repeat([]seat{{role: r}}, r.minimum)...)
	}
	e := exploration{trial: t, seen: map[string]bool{}}
	if err := e.extend(ctx, nil, wanted); err != nil || len(e.found) == 0 {
		return noPlacement, err
	}
	result := needsOrder
	for _, p := range e.found {
		always, err := t.bindsInEveryOrder(ctx, p)
		if always {
			result = needsNoPins
			always, err = t.bindsInEveryOrder(ctx, p.pinned())
		}
		switch {
		case err != nil:
			return "", err
		case always:
			return "", fmt.Errorf("the scheduler binds %s in every order, but admission said %s: %s", p, refusal.Reason, refusal.Message)
		}
	}
	return result, nil
}

// checkWithoutPins has the scheduler look for an order in which it would itself allow the placement.
func (t *trial) checkWithoutPins(ctx context.Context, ours placement) error {
	var refusal string
	// A refusal may come of a probe whose withdrawal the scheduler has yet to see.
	for range 2 {
		e := exploration{trial: t, seen: map[string]bool{}, oneWillDo: true}
		if err := e.extend(ctx, nil, ours); err != nil || len(e.found) > 0 {
			return err
		}
		refusal = e.refusal
	}
	return fmt.Errorf("admission chose %s, which the scheduler allows in no order without the pins: %s", ours, refusal)
}

// An exploration is a depth-first search of which the scheduler takes every step.
type exploration struct {
	*trial
	oneWillDo bool
	seen      map[string]bool
	found     []placement
	refusal   string
}

func (e *exploration) done() bool { return e.oneWillDo && len(e.found) > 0 }

// extend starts from pods that are bound, and leaves them so. A wanted seat without a node may have any.
func (e *exploration) extend(ctx context.Context, placed, wanted placement) error {
	if len(wanted) == 0 {
		e.found = append(e.found, placed)
		return nil
	}
	for i, next := range wanted {
		rest := slices.Delete(slices.Clone(wanted), i, i+1)
		for nodes := e.untried(placed, next); len(nodes) > 0 && !e.done(); nodes = e.untried(placed, next) {
			p, err := e.probe(ctx, next.role, nodes...)
			if err != nil {
				return err
			}
			if p.node() == "" {
				e.refusal = fmt.Sprintf("after %s, of %s: %s", placed, next.role.name, schedulerSays(p.pod))
				break
			}
			further := placed.with(seat{next.role, p.node()})
			e.seen[further.key()] = true
			if err := errors.Join(e.extend(ctx, further, rest), e.withdraw(ctx, p)); err != nil {
				return err
			}
		}
		// What is bound in every order is bound in this one, unless a pod may have to wait for its peers.
		if !e.oneWillDo && !needsPeers(next.role) {
			break
		}
	}
	return nil
}

func needsPeers(r *role) bool {
	spec := &r.pod.Spec
	return len(spec.TopologySpreadConstraints) > 0 || spec.Affinity != nil && spec.Affinity.PodAffinity != nil
}

func (e *exploration) untried(placed placement, next seat) (nodes []string) {
	for _, node := range e.nodes {
		further := placed.with(seat{next.role, node.Name})
		if (next.node == "" || next.node == node.Name) && !e.seen[further.key()] && e.packed(further) {
			nodes = append(nodes, node.Name)
		}
	}
	return nodes
}

func (t *trial) bindsInEveryOrder(ctx context.Context, p placement) (bool, error) {
	for _, order := range orders(p) {
		if binds, err := t.binds(ctx, order); err != nil || !binds {
			return false, err
		}
	}
	return true, nil
}

// binds takes the first pod that the scheduler accepts, as its queue would, and then the rest.
func (t *trial) binds(ctx context.Context, queue placement) (bool, error) {
	for i, next := range queue {
		p, err := t.probe(ctx, next.role, next.node)
		if err != nil {
			return false, err
		}
		if p.node() != "" {
			all, err := t.binds(ctx, slices.Delete(slices.Clone(queue), i, i+1))
			return all, errors.Join(err, t.withdraw(ctx, p))
		}
	}
	return len(queue) == 0, nil
}

// orders lists the distinct permutations.
func orders(p placement) (all []placement) {
	if len(p) == 0 {
		return []placement{nil}
	}
	for i, last := range p {
		if slices.Index(p, last) == i {
			for _, order := range orders(slices.Delete(slices.Clone(p), i, i+1)) {
				all = append(all, order.with(last))
			}
		}
	}
	return all
}

// A placement gives nodes to pods, in the order in which the scheduler meets them.
type placement []seat

type seat struct {
	role *role
	node string
}

func (s seat) String() string { return s.role.name + " on " + s.node }

// key is the same for every order.
func (p placement) key() string {
	var seats []string
	for _, s := range p {
		seats = append(seats, s.String())
	}
	slices.Sort(seats)
	return strings.Join(seats, ", ")
}

func (p placement) with(s seat) placement { return append(slices.Clip(p), s) }

// pinned has the pods as their release would leave them.
func (p placement) pinned() (pinned placement) {
	for _, s := range p {
		r := *s.role
		r.pod = admission.Release{Pod: r.pod, Node: s.node}.Apply(time.Now())
		pinned = append(pinned, seat{&r, s.node})
	}
	return pinned
}

// packed checks the one rule that the scheduler does not know.
func (s *scenario) packed(p placement) bool {
	share := func(key string, roles ...*role) bool {
		var domains []string
		for _, seat := range p {
			if slices.Contains(roles, seat.role) {
				domains = append(domains, s.node(seat.node).Labels[key])
			}
		}
		return key == "" || !slices.Contains(domains, "") && len(slices.Compact(domains)) <= 1
	}
	return !slices.ContainsFunc(s.gangs, func(g *podGang) bool {
		return !share(g.pack.Required, g.roles...) || slices.ContainsFunc(g.roles, func(r *role) bool { return !share(r.pack.Required, r) })
	})
}
