package restore

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

func TestDecide(t *testing.T) {
	type b = object.Backing
	var (
		claim    = object.Ref{Resource: object.Claims, Namespace: "team", Name: "db"}
		copied   = object.Ref{Resource: object.Claims, Namespace: "copy", Name: "db"}
		other    = object.Ref{Resource: object.Claims, Namespace: "team", Name: "logs"}
		snapshot = object.Ref{Resource: object.Snapshots, Namespace: "team", Name: "db"}
		// The saved volume's policy is Delete.
		saved = &b{Name: "v", Storage: "disk"}
	)
	const renamed = "another name"
	for name, tc := range map[string]struct {
		situation
		remedy remedy
		target string
	}{
		"a new cluster":                {situation{saved: saved}, register, "v"},
		"registered again":             {situation{saved: saved, live: []b{{Name: "u", Storage: "other"}, {Name: "v", Storage: "disk"}}}, reserve, "v"},
		"registered by another name":   {situation{saved: saved, live: []b{{Name: "v", Storage: "other"}, {Name: "w", Storage: "disk"}}}, reserve, "w"},
		"its name has another disk":    {situation{saved: saved, live: []b{{Name: "v", Storage: "other"}}}, register, renamed},
		"a replica is reserved for it": {situation{saved: saved, live: []b{{Name: "w", Storage: "replica", Holder: claim}}}, ask, "w"},
		"released and retained":        {situation{saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: claim, HolderUID: "old", Retained: true}}}, reserve, "v"},
		"released and being deleted":   {situation{saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: claim, HolderUID: "old"}}}, lost, "v"},
		"its deletion has failed":      {situation{saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: claim, HolderUID: "old", Phase: corev1.VolumeFailed}}}, reserve, "v"},
		"another claim has it":         {situation{saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: other, HolderUID: "u"}}}, unavailable, "v"},
		"deleted here":                 {situation{saved: saved, sameCluster: true}, lost, "v"},
		"deleted here, and named":      {situation{saved: saved, sameCluster: true, insist: true}, register, "v"},
		"deleted here, but retained":   {situation{saved: &b{Name: "v", Retained: true}, sameCluster: true}, register, "v"},
		"lost, beside a free volume":   {situation{saved: saved, sameCluster: true, live: []b{{Name: "u", Storage: "other"}}}, unavailable, "v"},
		"in no backup, and elsewhere":  {situation{}, unavailable, "v"},
		"in no backup, and deleted":    {situation{sameCluster: true}, unavailable, "v"},
		"in no backup, and registered": {situation{live: []b{{Name: "v"}}}, reserve, "v"},
		"a copy":                       {situation{holder: copied, saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: claim, HolderUID: "u"}}}, lost, "v"},
		"a renamed namespace": {
			situation{holder: copied, saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: claim, HolderUID: "u", Retained: true, Phase: corev1.VolumeReleased}}}, reserve, "v"},
		"a share with several volumes": {
			situation{saved: saved, live: []b{{Name: "w", Storage: "disk", Holder: other, Shared: true}}}, register, "v"},
		"a content that is bound for good": {
			situation{holder: snapshot, original: snapshot, saved: saved, live: []b{{Name: "v", Storage: "disk", Holder: snapshot, HolderUID: "old", Retained: true, Fixed: true}}}, register, renamed},
	} {
		s := tc.situation
		if s.name = "v"; s.original == (object.Ref{}) {
			s.original = claim
		}
		if s.holder == (object.Ref{}) {
			s.holder = claim
		}
		got := s.decide()
		if len(got.target.Name) > 1 {
			got.target.Name = renamed
		}
		if got.remedy != tc.remedy || got.target.Name != tc.target {
			t.Errorf("%s: got %+v, want remedy %d for %s", name, got, tc.remedy, tc.target)
		}
	}
}

func TestAClaimNeverLandsOnAnothersVolume(t *testing.T) {
	claim, other := object.Ref{Resource: object.Claims, Name: "db"}, object.Ref{Resource: object.Claims, Name: "logs"}
	volume := rapid.Custom(func(t *rapid.T) object.Backing {
		return object.Backing{
			Name: rapid.SampledFrom([]string{"u", "v", "w"}).Draw(t, "name"), Storage: rapid.SampledFrom([]string{"own", "other"}).Draw(t, "disk"),
			Holder: rapid.SampledFrom([]object.Ref{{}, claim, other}).Draw(t, "holder"), HolderUID: rapid.SampledFrom([]types.UID{"", "old"}).Draw(t, "uid"),
			Retained: rapid.Bool().Draw(t, "retained"), Deleting: rapid.Bool().Draw(t, "deleting"), Shared: rapid.Bool().Draw(t, "shared"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		s := situation{
			holder: claim, original: claim, name: "v", saved: &object.Backing{Name: "v", Storage: "own", Retained: rapid.Bool().Draw(t, "was retained")},
			live: rapid.SliceOfDistinct(volume, func(b object.Backing) string { return b.Name }).Draw(t, "live"), sameCluster: rapid.Bool().Draw(t, "same"),
		}
		v := s.decide()
		// These are the volumes that the cluster could bind the claim to.
		reachable := slices.DeleteFunc(slices.Clone(s.live), func(b object.Backing) bool {
			if v.remedy == lost {
				return b.Deleting || b.Holder != object.Ref{}
			}
			return b.Name != v.target.Name
		})
		for _, b := range reachable {
			if reserved := b.Holder == claim && b.HolderUID == ""; b.Storage != "own" && !reserved {
				t.Fatalf("%+v may get %+v", v, b)
			}
			if v.remedy == register || (v.remedy == reserve && b.Holder == other) {
				t.Fatalf("%+v writes over %+v", v, b)
			}
		}
	})
}
