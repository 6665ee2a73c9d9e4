package placement

import (
	"hash/maphash"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

//nolint:gochecknoglobals // never changed; it is random so that nobody can craft pods that collide
var seed = maphash.MakeSeed()

func hash[T comparable](value T) uint64 { return maphash.Comparable(seed, value) }

// Fingerprint is equal, within one process, for clusters that have the same pods
// on the same nodes, with the same labels, requests, host ports, terms and demands.
func (c *Cluster) Fingerprint() uint64 { return c.fingerprints[len(c.columns)] }

func (p *Pod) computeFingerprint() uint64 {
	var content uint64
	for key, value := range p.Object.Labels {
		content += hash([2]string{key, value})
	}
	for key, value := range p.namespace {
		content += hash([3]string{"namespace", key, value})
	}
	content += hash([2]bool{len(p.Object.Spec.SchedulingGates) > 0, kube.Deleting(p.Object)})
	for _, r := range p.requests {
		content += hash(r)
	}
	for _, port := range p.ports {
		content += hash(port)
	}
	for _, term := range p.terms {
		content += hash(term.key)
	}
	for i := range p.demands {
		content += hash([2]string{string(p.demands[i].Reason), p.demands[i].Key})
	}
	for _, h := range p.holds {
		content += hash(h)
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
// unless such pods give the gang a second reason to fail, or close nodes to it
// by host ports or anti-affinity.
func (s *Shortfall) HoldsFor(c *Cluster) bool {
	if c.nodeSet != s.nodeSet || c.ideal != s.Ideal {
		return false
	}
	for _, d := range s.dependencies {
		if c.fingerprints[d.index] != d.value {
			return false
		}
	}
	for filter, version := range s.versions {
		if filter.Version() != version {
			return false
		}
	}
	return true
}

// withDependencies ties the shortfall to as few fingerprints as suffice to make the request
// fail. Part of the constraints suffices if a search under that part alone finds no placement.
func (c *Cluster) withDependencies(short *Shortfall, req Request) *Shortfall {
	failsUnder := func(only []corev1.ResourceName) bool {
		nodes, gaveUp := scope{cluster: c, only: only, ignoreOthers: true}.find(req)
		return nodes == nil && !gaveUp
	}
	short.dependencies, short.versions = []dependency{{len(c.columns), c.Fingerprint()}}, filterVersions(req.Pods)
	if short.GaveUp {
		return short
	}
	if (short.cause == noNodeAccepts || short.cause == unlabelled) && failsUnder([]corev1.ResourceName{}) {
		short.dependencies = nil
		return short
	}
	for i := range short.insufficient {
		if only := short.insufficient[i : i+1]; failsUnder(only) {
			// Which domain is the nearest should then depend on no other resource either.
			if len(short.Domains) > 0 {
				if alone := (scope{cluster: c, only: only}).explain(req, false); alone.Resource != "" {
					short = alone
				}
			}
			short.dependencies = c.dependOn(only)
			return short
		}
	}
	if !short.conflicted {
		short.dependencies = c.dependOn(requestedResources(req.Pods))
	}
	return short
}

func (c *Cluster) dependOn(resources []corev1.ResourceName) []dependency {
	var dependencies []dependency
	for _, name := range resources {
		if column, known := c.columns[name]; known {
			dependencies = append(dependencies, dependency{column, c.fingerprints[column]})
		}
	}
	return dependencies
}
