package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

// indexes is a set of replicas. A status holds it as ranges, such as 0-3,7.
type indexes map[int32]bool

// parseIndexes passes over whatever is no range of replicas.
func parseIndexes(text string) indexes {
	set := indexes{}
	next := int64(0)
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr != nil || lastErr != nil {
			continue
		}
		// The ranges ascend, which bounds the work however many there are.
		for next = max(next, first); next <= min(last, api.MaxPods-1); next++ {
			set[int32(next)] = true
		}
	}
	return set
}

func (set indexes) String() string {
	var ranges []string
	sorted := slices.Sorted(maps.Keys(set))
	for first := 0; first < len(sorted); {
		last := first
		for last+1 < len(sorted) && sorted[last+1] == sorted[last]+1 {
			last++
		}
		text := itoa(sorted[first])
		if last > first {
			text += "-" + itoa(sorted[last])
		}
		ranges, first = append(ranges, text), last+1
	}
	return strings.Join(ranges, ",")
}

func itoa(n int32) string { return strconv.Itoa(int(n)) }
