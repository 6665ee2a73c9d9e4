package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
)

// Data is the -o of a command whose result is a report, and no Kubernetes object.
type Data struct {
	format  string
	hasWide bool
}

// NewData adds the flag.
func NewData(cmd *cobra.Command) *Data { return new(Data).addTo(cmd) }

// NewWideData is NewData for a report whose text has a wide form too.
func NewWideData(cmd *cobra.Command) *Data { return (&Data{hasWide: true}).addTo(cmd) }

func (d *Data) addTo(cmd *cobra.Command) *Data {
	cmd.Flags().StringVarP(&d.format, "output", "o", "", strings.Join(d.words(), ", ")+", jsonpath=TEMPLATE or go-template=TEMPLATE")
	CompleteFlag(cmd, "output", Choices(append(d.words(), "jsonpath=", "go-template=")...))
	return d
}

// words lists the formats that take no template.
func (d *Data) words() []string {
	if d.hasWide {
		return []string{"wide", "json", "yaml"}
	}
	return []string{"json", "yaml"}
}

// Wide reports whether the text is to have all its columns.
func (d *Data) Wide() bool { return d.hasWide && d.format == "wide" }

func (d *Data) isText() bool { return d.format == "" || d.Wide() }

// Chosen reports whether data is to be printed in place of the command's own text. It fails for an unknown format.
func (d *Data) Chosen() (bool, error) {
	if d.isText() || d.encodes() {
		return !d.isText(), nil
	}
	_, err := d.template()
	return true, err
}

func (d *Data) encodes() bool { return d.format == "json" || d.format == "yaml" }

func (d *Data) template() (printers.ResourcePrinter, error) {
	printer, err := genericclioptions.NewKubeTemplatePrintFlags().ToPrinter(d.format)
	if genericclioptions.IsNoCompatiblePrinterError(err) || !strings.Contains(d.format, "=") {
		words := strings.Replace(strings.Join(d.words(), ", "), ", yaml", " or yaml", 1)
		return nil, fmt.Errorf("--output=%q: choose %s, or give jsonpath=TEMPLATE or go-template=TEMPLATE", d.format, words)
	}
	return terminalSafe(printer), err
}

// Write prints a struct in the chosen format. Templates see the fields of its JSON.
func (d *Data) Write(w io.Writer, value any) error {
	if d.encodes() {
		return encodeData(w, d.format, value)
	}
	printer, err := d.template()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := utiljson.Unmarshal(encoded, &fields); err != nil {
		return err
	}
	return printer.PrintObj(&unstructured.Unstructured{Object: fields}, w)
}

// separator stands between the reports of a watch, so that a parser can tell them apart.
func (d *Data) separator() string {
	if d.format == "yaml" {
		return "---\n"
	}
	return ""
}

func encodeData(w io.Writer, format string, value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	encode := escapeJSON
	if format == "yaml" {
		encode = toYAML
	}
	if data, err = encode(append(data, '\n')); err == nil {
		_, err = w.Write(data)
	}
	return err
}
