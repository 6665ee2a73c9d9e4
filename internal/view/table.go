package view

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

// Table is columns in kubectl's style. Its cells are made safe for a terminal,
// and those of a column headed STATUS get colour where the terminal allows it.
type Table struct {
	Header   []string
	NoHeader bool
	rows     [][]string
	// widths are those of the columns that Flush has printed.
	widths []int
}

// Add appends a row.
func (t *Table) Add(cells ...string) {
	for i, cell := range cells {
		cells[i] = Safe(cell)
	}
	t.rows = append(t.rows, cells)
}

// Reserve makes a column, if the table has it, wide enough for a cell that may come later.
func (t *Table) Reserve(title, cell string) {
	if i := slices.Index(t.Header, title); i >= 0 {
		t.widen(i, cell)
	}
}

func (t *Table) widen(column int, cell string) {
	for len(t.widths) <= column {
		t.widths = append(t.widths, 0)
	}
	t.widths[column] = max(t.widths[column], twwidth.Width(cell))
}

// Flush prints the rows that were added since the last Flush, under the same
// header. A column grows when it must, and never shrinks.
func (t *Table) Flush(w io.Writer) error {
	if len(t.rows) == 0 {
		return nil
	}
	for _, row := range t.lines() {
		for i, cell := range row {
			t.widen(i, cell)
		}
	}
	err := t.Write(w)
	t.rows, t.NoHeader = nil, true
	return err
}

func (t *Table) lines() [][]string {
	if t.NoHeader {
		return t.rows
	}
	header := make([]string, len(t.Header))
	for i, title := range t.Header {
		header[i] = Safe(title)
	}
	return append([][]string{header}, t.rows...)
}

// dressed returns the lines with their colours, and at the widths of earlier ones.
func (t *Table) dressed(palette Palette) [][]string {
	status := slices.Index(t.Header, "STATUS")
	var lines [][]string
	for _, row := range t.lines() {
		row = slices.Clone(row)
		for i, cell := range row {
			if i == status {
				row[i] = palette.Paint(statusColour(cell), cell)
			}
			if i < len(t.widths) {
				row[i] += strings.Repeat(" ", max(t.widths[i]-twwidth.Width(cell), 0))
			}
		}
		lines = append(lines, row)
	}
	return lines
}

// Write prints the table.
func (t *Table) Write(w io.Writer) error {
	var drawn bytes.Buffer
	table := tablewriter.NewTable(&drawn,
		tablewriter.WithRenderer(renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})),
		tablewriter.WithPadding(tw.Padding{Right: "   ", Overwrite: true}),
		tablewriter.WithRowAlignment(tw.AlignLeft),
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithTrimSpace(tw.Off),
		tablewriter.WithEastAsian(tw.Off),
	)
	if err := table.Bulk(t.dressed(PaletteFor(w))); err != nil {
		return err
	}
	if err := table.Render(); err != nil {
		return err
	}
	var trimmed strings.Builder
	for line := range strings.Lines(drawn.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, trimmed.String())
	return err
}
