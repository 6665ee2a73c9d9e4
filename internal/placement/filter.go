package placement

import "slices"

// filterSteps is what one question to a filter counts for.
const filterSteps = 200

// A filtering is what a search has asked of the filters.
type filtering struct {
	// members has, by node, the placed members that have a filter, and sums the IDs of their classes.
	members map[int][]*Pod
	sums    map[int]uint64
	// refusals has nil for members that are admitted.
	refusals map[question]*Exclusion
}

// A question is whether a node admits the members whose classes have that sum, the last being of that class.
type question struct {
	node  int
	class *class
	sum   uint64
}

func newFiltering() filtering {
	return filtering{members: map[int][]*Pod{}, sums: map[int]uint64{}, refusals: map[question]*Exclusion{}}
}

func (f filtering) account(c *class, member *Pod, n int, sign int32) {
	f.sums[n] += uint64(sign) * c.id
	if sign > 0 {
		f.members[n] = append(f.members[n], member)
	} else {
		at := slices.Index(f.members[n], member)
		f.members[n] = slices.Delete(f.members[n], at, at+1)
	}
}

// refusal says why a filter keeps the next count members of the class off node n, or returns nil.
func (s *search) refusal(c *class, n, count int) *Exclusion {
	if !c.filtered {
		return nil
	}
	q := question{n, c, s.filtering.sums[n] + uint64(count)*c.id}
	why, asked := s.filtering.refusals[q]
	if !asked {
		members := slices.Clone(s.filtering.members[n])
		for _, i := range c.members[len(c.placed):][:count] {
			members = append(members, s.members[i])
		}
		why = c.example.refusal(s.cluster, n, s.cluster.occupants[n], members)
		s.filtering.refusals[q] = why
		s.steps += filterSteps
	}
	if why == nil && c.picks {
		return s.unmetPick(c, n, count)
	}
	return why
}

// unsuited says why a filter would keep a member off node n even if that were empty, as
// when its GPUs are of another model. What is free there is of no use to the class.
func (s *search) unsuited(c *class, n int) *Exclusion {
	if !c.filtered {
		return nil
	}
	for r, request := range c.requests {
		// Numbers say it better if the node has none of a resource, or no node has enough.
		if request > 0 && (s.allocatable[r][n] == 0 || request > s.cluster.largest[s.cluster.columns[s.resources[r]]]) {
			return nil
		}
	}
	return c.example.refusal(s.cluster, n, nil, []*Pod{c.example})
}

// admitted returns how many more members the filters admit on node n, up to most.
func (s *search) admitted(c *class, n, most int) int {
	if !c.filtered {
		return most
	}
	count := 0
	for count < min(most, len(c.members)-len(c.placed)) && s.refusal(c, n, count+1) == nil {
		count++
	}
	return count
}

// refusal asks the pod's filters about members of which it is one.
func (p *Pod) refusal(c *Cluster, n int, occupants, members []*Pod) *Exclusion {
	for i := range p.demands {
		d := &p.demands[i]
		if d.Filter == nil {
			continue
		}
		concerned := slices.DeleteFunc(slices.Clone(members), func(member *Pod) bool {
			other := member.Demand(d.Reason)
			return other == nil || other.Filter == nil
		})
		if ok, why := d.filter(c.ideal).Admits(c.nodes[n], occupants, concerned); !ok {
			return &Exclusion{Reason: d.Reason, Detail: why}
		}
	}
	return nil
}

// filter returns the one for a cluster, which may be at its best.
func (d *Demand) filter(ideal bool) Filter {
	if f, found := d.Filter.(Idealiser); found && ideal {
		return f.Ideal()
	}
	return d.Filter
}

func (p *Pod) filtered() bool {
	return slices.ContainsFunc(p.demands, func(d Demand) bool { return d.Filter != nil })
}

// filterVersions returns the present version of each filter of the pods.
func filterVersions(pods []*Pod) map[Filter]uint64 {
	versions := map[Filter]uint64{}
	for _, pod := range pods {
		for i := range pod.demands {
			if f := pod.demands[i].Filter; f != nil {
				versions[f] = f.Version()
			}
		}
	}
	return versions
}
