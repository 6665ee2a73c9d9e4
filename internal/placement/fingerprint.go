package placement

import (
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"
)

//nolint:gochecknoglobals // never changed; it is random so that nobody can craft pods that collide
var seed = maphash.MakeSeed()

func hash[T comparable](value T) uint64 { return maphash.Comparable(seed, value) }

// Fingerprint is equal, within one process, for clusters that have the same pods
// on the same nodes, with the same labels, requests, host ports and anti-affinity.
func (c *Cluster) Fingerprint() uint64 { return c.fingerprints[len(c.columns)] }

func (p *Pod) computeFingerprint() uint64 {
	var content uint64
	for key, value := range p.Object.Labels {
		content += hash([2]string{key, value})
	}
	for _, r := range p.requests {
		content += hash(r)
	}
	for _, port := range p.ports {
		content += hash(port)
	}
	for _, term := range p.terms {
		content += hash(term.key)
	}
	return hash([2]uint64{content, hash([3]string{p.Object.Namespace, p.Object.Name, string(p.Object.UID)})})
}

// A dependency is one of a cluster's fingerprints, as it was when a search failed.
type dependency struct {
	index int
	value uint64
}

// HoldsFor reports, without a search, that the same request would fail again.
// The cluster is the one that gave the shortfall, or a copy of it.
//
// If one resource decides the failure, pods that request none of it may come and
// go, and if node rules decide it, all may. The message stays the same too,
// unless such pods rule out other nodes or change which domain is the nearest.
func (s *Shortfall) HoldsFor(c *Cluster) bool {
	if c.nodeSet != s.nodeSet || c.ideal != s.Ideal {
		return false
	}
	for _, d := range s.dependencies {
		if c.fingerprints[d.index] != d.value {
			return false
		}
	}
	return true
}

// dependencies returns as few fingerprints as suffice to make the request fail.
// Part of the constraints suffices if a search under that part alone finds no placement.
func (c *Cluster) dependencies(req Request, short *Shortfall) []dependency {
	everything := []dependency{{len(c.columns), c.Fingerprint()}}
	if short.GaveUp {
		return everything
	}
	failsUnder := func(only ...corev1.ResourceName) bool {
		nodes, gaveUp := scope{cluster: c, relaxed: true, only: only}.find(Request{Pods: req.Pods, Packs: req.required().Packs})
		return nodes == nil && !gaveUp
	}
	if (short.cause == noNodeAccepts || short.cause == unlabelled) && failsUnder() {
		return nil
	}
	for _, name := range short.insufficient {
		if failsUnder(name) {
			return c.dependOn(name)
		}
	}
	if short.conflicted {
		return everything
	}
	return c.dependOn(requestedResources(req.Pods)...)
}

func (c *Cluster) dependOn(resources ...corev1.ResourceName) []dependency {
	var dependencies []dependency
	for _, name := range resources {
		if column, known := c.columns[name]; known {
			dependencies = append(dependencies, dependency{column, c.fingerprints[column]})
		}
	}
	return dependencies
}
