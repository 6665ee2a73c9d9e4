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
type Data struct{ format string }

// NewData adds the flag.
func NewData(cmd *cobra.Command) *Data {
	d := &Data{}
	cmd.Flags().StringVarP(&d.format, "output", "o", "", "json, yaml, jsonpath=TEMPLATE or go-template=TEMPLATE")
	CompleteFlag(cmd, "output", Choices("json", "yaml", "jsonpath=", "go-template="))
	return d
}

// Chosen reports whether data is to be printed in place of the command's own text. It fails for an unknown format.
func (d *Data) Chosen() (bool, error) {
	if d.format == "" || d.encodes() {
		return d.format != "", nil
	}
	_, err := d.template()
	return true, err
}

func (d *Data) encodes() bool { return d.format == "json" || d.format == "yaml" }

func (d *Data) template() (printers.ResourcePrinter, error) {
	printer, err := genericclioptions.NewKubeTemplatePrintFlags().ToPrinter(d.format)
	if genericclioptions.IsNoCompatiblePrinterError(err) || !strings.Contains(d.format, "=") {
		return nil, fmt.Errorf("--output=%q: choose json or yaml, or give jsonpath=TEMPLATE or go-template=TEMPLATE", d.format)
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
