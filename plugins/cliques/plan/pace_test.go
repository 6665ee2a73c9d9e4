package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// units reads one letter for each: o old and ready, x old and unready, n new and ready,
// p new and starting, w new and without room, i the same but inherited, s a ready surge unit.
func units(letters string) []unit {
	var parsed []unit
	for _, letter := range letters {
		parsed = append(parsed, map[rune]unit{
			'o': {outdated: true, ready: true}, 'x': {outdated: true}, 'n': {ready: true}, 'p': {},
			'w': {starved: true}, 'i': {starved: true, inherited: true}, 's': {ready: true, surge: true},
		}[letter])
	}
	return parsed
}

func TestReplace(t *testing.T) {
	for name, tc := range map[string]struct {
		role role
		want []int
	}{
		"one at a time":                         {role{units("ooo"), 3, 1, 1, 0}, []int{0}},
		"not before the replacement is ready":   {role{units("poo"), 3, 1, 1, 0}, nil},
		"nor before it exists":                  {role{units("oo"), 3, 1, 1, 0}, nil},
		"unready ones go together":              {role{units("xox"), 3, 1, 1, 0}, []int{0, 2}},
		"never below the minimum":               {role{units("oooo"), 4, 3, 4, 0}, []int{0}},
		"a crashing spare is no spare":          {role{units("oop"), 3, 2, 3, 0}, nil},
		"with none to spare, still one":         {role{units("ooo"), 3, 3, 3, 0}, []int{0}},
		"a surge comes first":                   {role{units("ooo"), 3, 3, 1, 1}, nil},
		"and then makes room":                   {role{units("ooos"), 3, 3, 1, 1}, []int{0}},
		"a displaced unit without room stalls":  {role{units("woo"), 3, 1, 1, 0}, nil},
		"one that never had room does not":      {role{units("ooi"), 3, 1, 1, 0}, []int{0}},
		"both together stall":                   {role{units("woi"), 3, 1, 1, 0}, nil},
		"a spare without room is none to spare": {role{units("ooi"), 3, 2, 1, 0}, []int{0}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, tc.role.replace()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// Whatever the sizes, and in whatever order new units become ready, an update ends, within its limits.
func TestEveryUpdateEndsWithinItsLimits(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := role{size: 1 + random.IntN(8), unavailable: random.IntN(4), surge: random.IntN(3)}
		r.minimum = 1 + random.IntN(r.size)
		if r.surge == 0 {
			r.unavailable = max(r.unavailable, 1)
		}
		r.units = slices.Repeat(units("o"), r.size)
		fewest := max(r.minimum, r.size-r.unavailable)
		if r.minimum == r.size && r.surge == 0 {
			fewest = r.size - 1
		}
		if err := playUpdate(r, fewest, random); err != nil {
			t.Fatalf("seed %d, %+v: %v", seed, r, err)
		}
	}
}

func playUpdate(r role, fewest int, random *rand.Rand) error {
	for range 1000 {
		surge := r.wantedSurge()
		r.units = append(r.units, slices.Repeat([]unit{{surge: true}}, max(r.size+surge-len(r.units), 0))...)[:r.size+surge]
		for _, i := range r.replace() {
			r.units[i] = unit{}
		}
		if ready := r.count(func(u unit) bool { return u.ready }); ready < fewest || len(r.units) > r.size+r.surge {
			return fmt.Errorf("%d of %d are ready", ready, len(r.units))
		}
		if r.settled() && len(r.units) == r.size {
			return nil
		}
		r.units[random.IntN(len(r.units))].ready = true
	}
	return fmt.Errorf("stuck at %+v", r.units)
}
