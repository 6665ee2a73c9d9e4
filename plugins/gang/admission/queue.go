package admission

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// PassingPause is how long scaled gangs and extras leave fresh room to a more
// urgent claim that does not fit yet. Room comes in bursts, as a job ends or a
// rack returns, and its first piece would otherwise go to whatever is smallest.
const PassingPause = 2 * time.Second

// class orders the claims of one priority.
type class int

const (
	// halfReleased comes before any priority, since its other half holds nodes already.
	halfReleased class = iota
	replacement
	baseMinimum
	scaledMinimum
	extra
)

// claim asks for room for some of a gang's gated pods.
type claim struct {
	gang     *gang
	class    class
	priority int32
	pods     []*placement.Pod
	// spare pods are above the minimum, and placed one by one.
	spare bool
}

// queue hands out the room of one snapshot, most urgent claim first.
type queue struct {
	snapshot Snapshot
	room     *room
	// line lists the gangs that have been looked at and still have no nodes.
	line []*api.PodGang
	// starved is the most urgent class that has found no room so far.
	starved class
	// trying says that a gang that could not be judged is with the scheduler.
	trying bool
	// expectUntil is how long new claims wait for replacements that are being created.
	expectUntil time.Time
	// leaving is built on first use, since most passes release nothing.
	leaving func() map[dnsName]*corev1.Pod
	// keptElsewhere says that room is set aside for a gang that this pass may not release.
	keptElsewhere bool
	// victims is built on first use, and futile lists the searches among them that found nothing.
	victims func() *victims
	futile  map[attempt]bool
}

func newQueue(s Snapshot, gangs []*gang) *queue {
	return &queue{
		snapshot: s, room: newRoom(s, gangs), starved: extra,
		leaving: sync.OnceValue(func() map[dnsName]*corev1.Pod { return leavingNames(s.Pods, s.Now) }),
		victims: sync.OnceValue(func() *victims { return newVictims(s, gangs) }), futile: map[attempt]bool{},
	}
}

func (q *queue) run(gangs []*gang) {
	var claims []claim
	for _, g := range gangs {
		q.trying = q.trying || g.onTrial()
		q.expect(g)
		if g.Wait = cmp.Or(g.obstacle(q.snapshot.Now), q.missingClaim(g)); g.Wait == nil {
			claims = append(claims, g.claims()...)
		}
	}
	// The gangs are in order of age, which a stable sort keeps.
	slices.SortStableFunc(claims, func(a, b claim) int {
		if (a.class == halfReleased) != (b.class == halfReleased) {
			return cmp.Compare(a.class, b.class)
		}
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.class, b.class))
	})
	for i, c := range claims {
		if c.gang.Turn == 0 {
			c.gang.Turn, c.gang.Priority = i+1, c.priority
		}
		switch {
		case c.gang.evicted:
			c.gang.Wait = &Wait{Reason: api.ReasonWaitingForTurn, Message: "it is making way for a gang of higher priority"}
		case c.spare:
			q.admitExtras(c)
		default:
			q.admitMinimum(c)
		}
	}
}

func (g *gang) claims() []claim {
	var claims []claim
	if pods := g.members(forMinimum); len(pods) > 0 {
		c := claim{gang: g, class: baseMinimum, priority: g.priority(), pods: pods}
		switch {
		case g.Status.WholeSince != nil:
			c.class = replacement
		case len(g.members(ungated)) > 0:
			c.class = halfReleased
		case g.Status.Restarting:
			c.class = replacement
		case g.Gang.Labels[api.LabelBaseGang] != "":
			c.class = scaledMinimum
		}
		claims = append(claims, c)
	}
	return append(claims, g.extraClaims()...)
}

func (q *queue) admitMinimum(c claim) {
	g := c.gang
	var forBase *Wait
	if g.awaitsBase(c) {
		forBase = &Wait{Reason: api.ReasonWaitingForBase, Message: "it starts after gang " + g.Gang.Labels[api.LabelBaseGang] + ", which has no nodes yet"}
		if g.base == nil || !g.base.assured() || g.delegated() != nil {
			g.Wait = forBase
			return
		}
	}
	if g.delegated() != nil {
		g.delegate(c.pods)
		g.Admitted = true
		return
	}

	req := g.request(c.pods)
	nodes, short := q.room.place(req)
	if short != nil {
		q.refuse(c, req, short)
		return
	}
	// The room is taken even if the release must wait, so that nothing behind gets it meanwhile.
	releases := q.give(g, req, nodes)
	notJudged := unjudgedRules(c.pods)
	if c.class == halfReleased {
		// Members without a pin could take the nodes of those with one.
		notJudged = cmp.Or(notJudged, g.notJudged())
	}
	if g.Wait = forBase; g.Wait == nil {
		g.Wait = q.yield(c, notJudged)
	}
	if g.Wait != nil || !g.writable {
		g.reserved, q.keptElsewhere = true, q.keptElsewhere || !g.writable
		q.line = append(q.line, g.Gang)
		return
	}
	g.release(releases, notJudged)
	g.Admitted = true
	q.trying = q.trying || notJudged != ""
}

// admitExtras releases as many of the pods above the minimum as fit.
func (q *queue) admitExtras(c claim) {
	g := c.gang
	if !g.assured() {
		return
	}
	if g.delegated() != nil {
		g.delegate(c.pods)
		return
	}
	var releases []Release
	var shortfall *placement.Shortfall
	for _, pod := range c.pods {
		req := g.request([]*placement.Pod{pod})
		node, short := q.room.place(req)
		if short != nil {
			shortfall = cmp.Or(shortfall, short)
			continue
		}
		releases = append(releases, q.give(g, req, node)...)
	}
	if shortfall != nil {
		g.NoRoom = &Wait{Reason: api.ReasonWaitingForCapacity, Message: "for the next pod above the minimum: " + shortfall.String(), Shortfall: shortfall, Ahead: slices.Clip(q.line)}
	}
	if g.reserved {
		return
	}
	// Until the minimum has nodes, the status is about the minimum.
	if shortfall != nil && g.whole() {
		g.Wait = g.NoRoom
	}
	if len(releases) == 0 {
		return
	}
	// Where the scheduler is free to choose, an extra could take the node meant for the minimum.
	notJudged := unjudgedRules(g.members(gated))
	if !g.whole() && (notJudged != "" || g.notJudged() != "") {
		return
	}
	// An extra that is bound counts as progress, and would put off the rollback of a minimum that is stuck.
	if !g.whole() && slices.ContainsFunc(g.members(released), turnedDown) {
		return
	}
	if wait := q.yield(c, notJudged); wait != nil {
		if g.whole() {
			g.Wait = wait
		}
		return
	}
	g.release(releases, notJudged)
	q.trying = q.trying || (notJudged != "" && g.writable)
}

// give sets room aside for a gang's pods, and returns what would release them to it.
func (q *queue) give(g *gang, req placement.Request, nodes []string) []Release {
	q.room.take(req.Pods, nodes)
	if g.Places == nil {
		g.Places = map[string]string{}
	}
	releases := make([]Release, len(nodes))
	for i, domains := range q.room.domains(req, nodes) {
		releases[i] = Release{Pod: req.Pods[i].Object, Node: nodes[i], Domains: domains}
		g.Places[releases[i].Pod.Name] = nodes[i]
	}
	return releases
}

// yield returns why a claim that fits must wait a moment, or nil.
func (q *queue) yield(c claim, notJudged string) *Wait {
	g, now := c.gang, q.snapshot.Now
	if g.afresh() {
		// Were the release stored and this status not, the gang would pass for whole and escape its rollback.
		return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it has lost every node, and starts afresh in a moment"}
	}
	if notJudged != "" && q.trying && !g.onTrial() {
		return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it has " + notJudged + ", which cannot be judged beforehand, and another such gang is being tried"}
	}
	if wait := cmp.Or(q.yieldToNamesake(c), q.yieldToExpected(c)); wait != nil {
		return wait
	}
	if c.class < scaledMinimum || c.class <= q.starved {
		return nil
	}
	until := q.pause(g)
	if !now.Before(until) {
		return nil
	}
	g.InFlight = true
	g.recheckAt(until)
	return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it fits, and leaves the room to a more urgent gang for a moment"}
}

// pause starts a gang's PassingPause, or carries it on from the last pass, and returns its end.
func (q *queue) pause(g *gang) time.Time {
	g.FitSince = q.snapshot.Now
	if since, ok := q.snapshot.FitSince[g.Gang.UID]; ok {
		g.FitSince = since
	}
	return g.FitSince.Add(PassingPause)
}

// refuse deals with a minimum that has no room: it makes some, keeps some, or only says why.
func (q *queue) refuse(c claim, req placement.Request, short *placement.Shortfall) {
	g := c.gang
	if never := q.room.neverFits(req); never != nil {
		g.Wait = &Wait{Reason: api.ReasonNeverFits, Message: never.String(), Shortfall: never}
		return
	}
	g.Wait = &Wait{Reason: api.ReasonWaitingForCapacity, Message: short.String(), Shortfall: short, Ahead: slices.Clip(q.line)}
	switch {
	case q.awaitLeavers(c, req):
		g.Wait.Message += "; the room of terminating pods is kept for it"
	case q.preempt(c, req):
		return
	case q.keptElsewhere:
		g.Wait.Message += "; more is set aside for a gang ahead in the queue, which an agent or kubectl grove reconcile -A would start"
	case q.room.holding:
		g.Wait.Message += "; room is being kept for a gang ahead in the queue"
	case q.hold(c, req):
		g.Wait.Message += "; the room that it needs is kept for it as other work ends"
	}
	q.line = append(q.line, g.Gang)
	q.starved = min(q.starved, c.class)
}

func (g *gang) release(releases []Release, notJudged string) {
	for _, r := range releases {
		r.NotJudged = notJudged
		g.Release = append(g.Release, r)
	}
}

// delegate releases pods whose placement is left to a scheduler.
func (g *gang) delegate(pods []*placement.Pod) {
	for _, pod := range pods {
		g.Release = append(g.Release, Release{Pod: pod.Object})
	}
}
