package placement

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

func TestHoldsForImpliesThatPlaceFails(t *testing.T) {
	type history struct {
		packedScene
		// Each of the toggled pods is added if it is absent, and otherwise removed.
		toggled []*Pod
	}
	histories := rapid.Custom(func(t *rapid.T) history {
		h := history{packedScene: oneOf(t, drawPacked, func(t *rapid.T) packedScene { return packedScene{scene: drawRules(t)} })(t)}
		drawOccupant := func() *Pod {
			rules := append(oneOf(t, nil, drawPodRules(t)), on(oneOf(t, h.nodes...).Name))
			return role(oneOf(t, "a", "o"), 1, oneOf(t, "", "cpu=3", "cpu=6", "gpu=2", "cpu=2 gpu=4"), rules...)[0]
		}
		for range between(t, 1, 4) {
			h.occupants = append(h.occupants, drawOccupant())
		}
		pool := append(slices.Clone(h.occupants), drawOccupant(), drawOccupant())
		for range 12 {
			h.toggled = append(h.toggled, oneOf(t, pool...))
		}
		return h
	})
	var held, freed int
	for seed := range seeds {
		h := histories.Example(seed)
		c, req := h.cluster(), Request{Pods: h.gang, Packs: h.packs, Later: h.later}
		_, short := c.Place(req)
		then := c.Fingerprint()
		for _, pod := range h.toggled {
			if i := slices.Index(h.occupants, pod); i >= 0 {
				h.occupants = slices.Delete(h.occupants, i, i+1)
				c.Remove(pod, pod.Object.Spec.NodeName)
			} else {
				h.occupants = append(h.occupants, pod)
				c.Add(pod, pod.Object.Spec.NodeName)
			}
			nodes, fresh := c.Place(req)
			scratch := h.cluster()
			if want, wantShort := scratch.Place(req); fmt.Sprint(nodes, fresh) != fmt.Sprint(want, wantShort) || c.Fingerprint() != scratch.Fingerprint() {
				t.Fatalf("seed %d: got %v %v, and on a new cluster %v %v", seed, nodes, fresh, want, wantShort)
			}
			switch {
			case short == nil || !short.HoldsFor(c):
				if short != nil && fresh == nil {
					freed++
				}
				short, then = fresh, c.Fingerprint()
			case fresh == nil:
				t.Fatalf("seed %d: %q holds, but the gang fits on %v", seed, short, nodes)
			case c.Fingerprint() != then:
				held++
			}
		}
	}
	if min(held, freed) < seeds/4 {
		t.Errorf("the scenes are lopsided: a shortfall outlasted a change %d times, and the gang came to fit %d times", held, freed)
	}
}

func TestWhatAShortfallOutlasts(t *testing.T) {
	nodes := slices.Concat(testNodes("a", 2, "cpu=8 gpu=8", nodeLabel("rack", "a")), testNodes("b", 2, "cpu=8 gpu=8", nodeLabel("rack", "b")))
	port := listening("", "", 80)
	comers := map[string]*Pod{"idle": testPod("o", ""), "cpu": testPod("o", "cpu=1"), "gpu": testPod("o", "gpu=1")}
	tests := map[string]struct {
		gang     []*Pod
		packs    []Pack
		outlasts []string
	}{
		"too few GPUs":             {role("w", 5, "cpu=1 gpu=8"), nil, list("idle", "cpu")},
		"too few for two roles":    {append(role("a", 4, "cpu=1 gpu=8"), role("b", 1, "cpu=1 gpu=1")...), nil, list("idle", "cpu")},
		"too few, with host ports": {role("w", 5, "cpu=1 gpu=8", port, avoiding("rack", "app=db")), nil, list("idle", "cpu")},
		"scattered GPUs":           {role("w", 5, "cpu=4 gpu=5"), nil, list("idle", "cpu")},
		"no arrangement of GPUs":   {append(role("a", 4, "cpu=1 gpu=5"), role("b", 1, "cpu=1 gpu=4")...), nil, list("idle", "cpu")},
		"too few in each rack":     {role("w", 3, "cpu=1 gpu=8"), list(must("rack", 0, 3)), list("idle", "cpu")},
		"too few in its own rack":  {role("w", 3, "cpu=1 gpu=8"), list(must("rack", 0, 3, "b0")), list("idle", "cpu")},
		"too little CPU":           {role("w", 5, "cpu=8 gpu=1"), nil, list("idle", "gpu")},
		"a node selector":          {role("w", 1, "cpu=1 gpu=1", selecting("a=b")), nil, list("idle", "cpu", "gpu")},
		"a missing label":          {role("w", 1, "cpu=1 gpu=1"), list(must("row", 0, 1)), list("idle", "cpu", "gpu")},
		"host ports":               {role("w", 5, "", port), nil, nil},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			c, req := NewCluster(nodes), Request{Pods: tc.gang, Packs: tc.packs}
			_, short := c.Place(req)
			for kind, pod := range comers {
				c.Add(pod, "b1")
				holds := short.HoldsFor(c)
				if _, fresh := c.Place(req); holds != slices.Contains(tc.outlasts, kind) || holds && fresh.String() != short.String() {
					t.Errorf("with a pod of kind %s: holds is %t for %q, and a new search says %q", kind, holds, short, fresh)
				}
				if c.Remove(pod, "b1"); !short.HoldsFor(c) {
					t.Errorf("it does not hold once the pod of kind %s has gone again", kind)
				}
			}
			if short.HoldsFor(NewCluster(nodes)) || short.HoldsFor(c.Ideal(nobody)) {
				t.Error("it holds for other nodes")
			}
		})
	}
}

func TestTheNearestDomainGoesByTheResourceThatDecides(t *testing.T) {
	c := NewCluster(slices.Concat(testNodes("a", 2, "cpu=8 gpu=8", nodeLabel("rack", "a")), testNodes("b", 1, "cpu=8 gpu=8", nodeLabel("rack", "b"))))
	req := Request{Pods: role("w", 3, "cpu=1 gpu=8"), Packs: list(must("rack", 0, 3))}
	_, short := c.Place(req)
	c.Add(testPod("o", "cpu=8"), "a0")
	c.Add(testPod("p", "cpu=8"), "a1")
	if _, fresh := c.Place(req); !short.HoldsFor(c) || fresh.String() != short.String() {
		t.Errorf("holds is %t for %q, and a new search says %q", short.HoldsFor(c), short, fresh)
	}
}

func TestFingerprint(t *testing.T) {
	of := func(pod *Pod, node string) uint64 {
		c := NewCluster(testNodes("n", 2, "cpu=8"))
		c.Add(pod, node)
		return c.Fingerprint()
	}
	original := of(testPod("p", "cpu=1"), "n0")
	if of(testPod("p", "cpu=1000m", on("n0")), "n0") != original || of(testPod("template", "cpu=1").Named("p"), "n0") != original {
		t.Error("an equal digest changes it")
	}
	for change, got := range map[string]uint64{
		"node":          of(testPod("p", "cpu=1"), "n1"),
		"name":          of(testPod("p", "cpu=1").Named("q"), "n0"),
		"namespace":     of(testPod("p", "cpu=1", inNamespace("team")), "n0"),
		"UID":           of(testPod("p", "cpu=1", func(p *corev1.Pod) { p.UID = "1" }), "n0"),
		"labels":        of(testPod("p", "cpu=1", labelled("a=b")), "n0"),
		"requests":      of(testPod("p", "cpu=2"), "n0"),
		"ports":         of(testPod("p", "cpu=1", listening("", "", 80)), "n0"),
		"anti-affinity": of(testPod("p", "cpu=1", avoiding("zone", "a=b")), "n0"),
	} {
		if got == original {
			t.Errorf("it does not cover the %s", change)
		}
	}
}

func TestAShortfallByAntiAffinityEndsWithTheLabel(t *testing.T) {
	c, before := NewCluster(testNodes("n", 1, "cpu=8")), testPod("o", "cpu=1", labelled("app=db"))
	c.Add(before, "n0")
	_, short := c.Place(Request{Pods: role("w", 1, "cpu=1", avoiding(hostname, "app=db"))})
	for _, labels := range list("app=db", "app=web") {
		after := testPod("o", "cpu=1", labelled(labels))
		c.Remove(before, "n0")
		c.Add(after, "n0")
		if before = after; short.HoldsFor(c) != (labels == "app=db") {
			t.Errorf("with a new digest labelled %s: holds is %t", labels, short.HoldsFor(c))
		}
	}
}
