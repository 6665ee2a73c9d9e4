package plan

// unit is what an update replaces in one go: a pod of a standalone clique, or a replica of a scaling group.
type unit struct {
	ready, outdated bool
	// surge units run on top of the role's size, for the length of the update.
	surge bool
	// starved: it has no node, for want of room. inherited: nor had the unit that it replaced.
	starved, inherited bool
}

// role is a clique or group as an update sees it. Its units may be fewer than its size.
type role struct {
	units              []unit
	size, minimum      int
	unavailable, surge int
}

func (r role) count(matches func(unit) bool) int { return int(count(r.units, matches)) }

// reach is how many units can be expected to be ready. Those that had no room
// before the update are no reason to hold it up; one that the update displaced is.
// They are counted rather than told apart, since any waiting unit may get a freed node.
func (r role) reach() int {
	starved := r.count(func(u unit) bool { return u.starved && !u.surge })
	return r.size - min(starved, r.count(func(u unit) bool { return u.inherited }))
}

func (r role) outdated() bool { return r.count(func(u unit) bool { return u.outdated }) > 0 }

// settled reports whether the update of the role is over, its replacements ready.
func (r role) settled() bool {
	return !r.outdated() && r.count(func(u unit) bool { return u.ready && !u.surge }) >= r.reach()
}

// floor is how many units must stay ready.
func (r role) floor() int {
	if r.surge == 0 && r.reach() <= r.minimum {
		// With nothing to spare and no surge, the only way forward is one at a time.
		return r.reach() - 1
	}
	return max(r.minimum, r.reach()-r.unavailable)
}

// replace returns the positions of the units to replace now: all that are
// outdated and serve nobody, and as many ready ones as the floor allows, in order.
func (r role) replace() []int {
	var chosen []int
	spare := r.count(func(u unit) bool { return u.ready }) - r.floor()
	for i, u := range r.units {
		if u.outdated && (!u.ready || spare > 0) {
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
