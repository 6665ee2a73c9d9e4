package manifest

import (
	"strings"
	"unicode"
)

// Closest returns the candidate that differs from name by no more than a slip
// of the hand, or "". Case, spaces, dashes and underscores do not count.
func Closest(name string, candidates []string) string {
	folded := fold(name)
	best, bestDistance := "", min(max(len(folded)/4, 1), 3)
	for _, candidate := range candidates {
		other := fold(candidate)
		if max(len(other)-len(folded), len(folded)-len(other)) > bestDistance {
			continue
		}
		distance := editDistance(folded, other)
		if distance < bestDistance || (distance == bestDistance && (best == "" || candidate < best)) {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

func fold(name string) []rune {
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '-' || r == '_' {
			return -1
		}
		return unicode.ToLower(r)
	}, name))
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b []rune) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-2][j-2], cost[i-1][j], cost[i][j-1])
			default:
				cost[i][j] = 1 + min(cost[i-1][j-1], cost[i-1][j], cost[i][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}
