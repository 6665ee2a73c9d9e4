package plan

// unit is what an update replaces in one go: a pod of a standalone clique, or a replica of a scaling group.
type unit struct {
	ready, outdated bool
	// surge units run on top of the role's size, for the length of the update.
	surge bool
}

// role is a clique or group as an update sees it. Its units may be fewer than its size.
type role struct {
	units         []unit
	size, minimum int
	// placed is the most units that have had nodes at once during the update. Those
	// that never fitted are no reason to hold it up; one that it displaced is.
	placed int
	// stuck says that the other units are not about to get nodes.
	stuck              bool
	unavailable, surge int
}

func (r role) count(matches func(unit) bool) int { return int(count(r.units, matches)) }

func (r role) outdated() bool {
	return r.count(func(u unit) bool { return u.outdated && !u.surge }) > 0
}

// settled reports whether the update of the role is over, its replacements ready.
func (r role) settled() bool {
	return !r.outdated() && r.count(func(u unit) bool { return u.ready && !u.surge }) >= r.placed
}

// floor is how many units must stay ready.
func (r role) floor() int {
	if r.surge == 0 && r.placed <= r.minimum && (r.placed == r.size || r.stuck) {
		// With nothing to spare and no surge, the only way forward is one at a time.
		return r.placed - 1
	}
	return max(r.minimum, r.placed-r.unavailable)
}

// replace returns the positions of the units to replace now: all that are outdated
// and serve nobody, and as many ready ones as the floor allows, in order. A surge unit that serves just goes at the end.
func (r role) replace() []int {
	var chosen []int
	spare := r.count(func(u unit) bool { return u.ready }) - r.floor()
	for i, u := range r.units {
		if u.outdated && (!u.ready || (spare > 0 && !u.surge)) {
			chosen = append(chosen, i)
			if u.ready {
				spare--
			}
		}
	}
	return chosen
}

// wantedSurge is how many surge units there should be. They stay until the last
// replacement is ready, and then go, so that hostnames end as they began.
func (r role) wantedSurge() int {
	existing := r.count(func(u unit) bool { return u.surge })
	switch {
	case r.outdated():
		return min(r.surge, max(existing, r.count(func(u unit) bool { return u.outdated && u.ready && !u.surge })))
	case r.settled():
		return 0
	default:
		return min(r.surge, existing)
	}
}
