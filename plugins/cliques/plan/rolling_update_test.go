package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// units reads one letter for each: o old and ready, x old and unready, n new and ready, p new and unready, s a ready surge unit.
func units(letters string) []unit {
	var parsed []unit
	for _, letter := range letters {
		parsed = append(parsed, map[rune]unit{
			'o': {outdated: true, ready: true}, 'x': {outdated: true}, 'n': {ready: true}, 'p': {}, 's': {ready: true, surge: true},
		}[letter])
	}
	return parsed
}

func TestReplace(t *testing.T) {
	for name, tc := range map[string]struct {
		units                                     string
		size, minimum, placed, unavailable, surge int
		stuck                                     bool
		want                                      []int
	}{
		"one at a time":                         {"ooo", 3, 1, 3, 1, 0, false, []int{0}},
		"not before the replacement is ready":   {"poo", 3, 1, 3, 1, 0, false, nil},
		"nor before it exists":                  {"oo", 3, 1, 3, 1, 0, false, nil},
		"unready ones go together":              {"xox", 3, 1, 3, 1, 0, false, []int{0, 2}},
		"never below the minimum":               {"oooo", 4, 3, 4, 4, 0, false, []int{0}},
		"a crashing spare is no spare":          {"oop", 3, 2, 3, 3, 0, false, nil},
		"with none to spare, still one":         {"ooo", 3, 3, 3, 3, 0, false, []int{0}},
		"a surge comes first":                   {"ooo", 3, 3, 3, 1, 1, false, nil},
		"and then makes room":                   {"ooos", 3, 3, 3, 1, 1, false, []int{0}},
		"a displaced unit without room stalls":  {"poo", 3, 1, 3, 1, 0, true, nil},
		"one that never had room does not":      {"oop", 3, 1, 2, 1, 0, true, []int{0}},
		"both together stall":                   {"pop", 3, 1, 2, 1, 0, true, nil},
		"a spare without room is none to spare": {"oop", 3, 2, 2, 1, 0, true, []int{0}},
		"a spare on its way is awaited":         {"oop", 3, 2, 2, 1, 0, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := role{units: units(tc.units), size: tc.size, minimum: tc.minimum, placed: tc.placed, stuck: tc.stuck, unavailable: tc.unavailable, surge: tc.surge}
			if diff := cmp.Diff(tc.want, r.replace()); diff != "" {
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
		r.minimum, r.placed = 1+random.IntN(r.size), r.size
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
