package view

import (
	"strings"
	"testing"
)

func TestTable(t *testing.T) {
	long := strings.Repeat("word ", 60) + "end"
	tests := map[string]struct {
		noHeader bool
		rows     [][]string
		want     string
	}{
		"aligns columns, with no trailing space": {rows: [][]string{{"longer", "1"}, {"a", ""}}, want: "NAME     AGE\nlonger   1\na\n"},
		"measures wide characters":               {rows: [][]string{{"訓練訓", "1"}}, want: "NAME     AGE\n訓練訓   1\n"},
		"makes cells safe":                       {rows: [][]string{{"a\nb", "\x1b[1m"}}, want: "NAME   AGE\na b    \\x1b[1m\n"},
		"never wraps":                            {rows: [][]string{{"a", long}}, want: "NAME   AGE\na      " + long + "\n"},
		"leaves out the header":                  {noHeader: true, rows: [][]string{{"a", "1"}}, want: "a   1\n"},
		"prints nothing for nothing":             {noHeader: true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			table := Table{Header: []string{"NAME", "AGE"}, NoHeader: tc.noHeader}
			for _, row := range tc.rows {
				table.Add(row...)
			}
			var out strings.Builder
			if err := table.Write(&out); err != nil {
				t.Fatal(err)
			}
			expect(t, tc.want, out.String())
		})
	}
}
