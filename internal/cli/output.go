package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// output is kubectl's -o, and the wide table that it leaves to us.
type output struct {
	*genericclioptions.PrintFlags
	hasWide bool
}

func newOutput(cmd *cobra.Command, hasWide bool) output {
	o := output{genericclioptions.NewPrintFlags(""), hasWide}
	o.AddFlags(cmd)
	formats := "json, yaml, name, jsonpath=TEMPLATE or go-template=TEMPLATE"
	if hasWide {
		formats = "wide, " + formats
	}
	cmd.Flags().Lookup("output").Usage = formats
	offered := []string{"json", "yaml", "name", "jsonpath=", "go-template="}
	if hasWide {
		offered = append(offered, "wide")
	}
	CompleteFlag(cmd, "output", Choices(offered...))
	for _, rare := range []string{"allow-missing-template-keys", "show-managed-fields", "template"} {
		cmd.Flags().Lookup(rare).Hidden = true
	}
	return o
}

func (o output) wide() bool { return o.hasWide && *o.OutputFormat == "wide" }

// printer returns nil if the command is to print in its own way.
func (o output) printer() (printers.ResourcePrinter, error) {
	if (*o.OutputFormat == "" && *o.TemplatePrinterFlags.TemplateArgument == "") || o.wide() {
		return nil, nil //nolint:nilnil // no format was asked for
	}
	return o.ToPrinter()
}

// ToPrinter is kubectl's, but for what its printers would let through to a terminal.
func (o output) ToPrinter() (printers.ResourcePrinter, error) {
	printer, err := o.PrintFlags.ToPrinter()
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(*o.OutputFormat) {
	case "json", "jsonpath-as-json":
		return filtered(printer, escapeJSON), nil
	case "yaml":
		// kubectl's YAML printer fails on some control characters, so ours starts from JSON.
		printer, err = o.JSONYamlPrintFlags.ToPrinter("json")
		return yamlDocuments(printer), err
	default:
		return terminalSafe(printer), nil
	}
}

// printList prints objects as one List, as kubectl get does.
func printList[T client.Object](w io.Writer, printer printers.ResourcePrinter, objects []T) error {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
	for _, obj := range objects {
		item, err := toUnstructured(obj)
		if err != nil {
			return err
		}
		list.Items = append(list.Items, *item)
	}
	return printer.PrintObj(list, w)
}

func toUnstructured(obj client.Object) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", obj.GetName(), err)
	}
	return &unstructured.Unstructured{Object: fields}, nil
}

// printManifests prints what kubectl apply can read: YAML documents in a row, or else one object or List.
func (o output) printManifests(w io.Writer, printer printers.ResourcePrinter, objects []*unstructured.Unstructured) error {
	if *o.OutputFormat != "yaml" && len(objects) != 1 {
		return printList(w, printer, objects)
	}
	for _, obj := range objects {
		if err := printer.PrintObj(obj, w); err != nil {
			return err
		}
	}
	return nil
}
