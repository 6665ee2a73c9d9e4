package cli

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestChangesAreAppendedUnderOneHeader(t *testing.T) {
	var got strings.Builder
	p := &changePrinter{out: &got, watching: true, gone: "Deleted"}
	for _, listing := range []string{
		"",
		"a,Waiting,1s longer,Running,9s",
		"a,Waiting,2s longer,Running,10s",
		"a,Starting,3s longer,Running,11s",
		"a,Starting,4s even-longer,Idle,0s",
	} {
		var lines []line
		for _, row := range strings.Fields(listing) {
			cells := strings.Split(row, ",")
			lines = append(lines, line{id: cells[0], ListRow: ListRow{Cells: cells}})
		}
		if err := p.print([]string{"NAME", "STATUS", "AGE"}, lines); err != nil {
			t.Fatal(err)
		}
	}
	const want = `NAME     STATUS      AGE
a        Waiting     1s
longer   Running     9s
a        Starting    3s
longer        Deleted     -
even-longer   Idle        0s
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
