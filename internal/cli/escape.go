package cli

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	yamlv3 "go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/view"
)

// obeyed reports whether a terminal would act on a character, other than by starting a line or a column.
func obeyed(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

// escapeControls writes such characters as \uXXXX, which within double quotes means the same to JSON and YAML.
func escapeControls(encoded []byte) []byte {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if obeyed(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

func escapeJSON(encoded []byte) ([]byte, error) { return escapeControls(encoded), nil }

// toYAML converts JSON into YAML that is safe on a terminal, and that reads back as the same data.
func toYAML(encoded []byte) ([]byte, error) {
	// The converter refuses raw controls, and puts those back that set the direction of text.
	converted, err := yaml.JSONToYAML(escapeControls(encoded))
	if err != nil || !bytes.ContainsFunc(converted, obeyed) {
		return converted, err
	}
	var document yamlv3.Node
	if err := yamlv3.Unmarshal(converted, &document); err != nil {
		return nil, err
	}
	quoteControls(&document)
	var quoted bytes.Buffer
	encoder := yamlv3.NewEncoder(&quoted)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(&document); err != nil {
		return nil, err
	}
	err = encoder.Close()
	return escapeControls(quoted.Bytes()), err
}

func quoteControls(node *yamlv3.Node) {
	if strings.ContainsFunc(node.Value, obeyed) {
		node.Style = yamlv3.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteControls(child)
	}
}

// filtered passes all that a printer writes for one object through a function.
func filtered(printer printers.ResourcePrinter, filter func([]byte) ([]byte, error)) printers.ResourcePrinter {
	return printers.ResourcePrinterFunc(func(obj runtime.Object, w io.Writer) error {
		var printed bytes.Buffer
		if err := printer.PrintObj(obj, &printed); err != nil {
			return err
		}
		data, err := filter(printed.Bytes())
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	})
}

// yamlDocuments makes a JSON printer print YAML documents in a row.
func yamlDocuments(asJSON printers.ResourcePrinter) printers.ResourcePrinter {
	separator := ""
	return filtered(asJSON, func(encoded []byte) ([]byte, error) {
		document, err := toYAML(encoded)
		document, separator = append([]byte(separator), document...), "---\n"
		return document, err
	})
}

// terminalSafe is for formats that have no escapes of their own. A pipe or a file gets the exact bytes, which a script relies on.
func terminalSafe(printer printers.ResourcePrinter) printers.ResourcePrinter {
	safe := filtered(printer, func(printed []byte) ([]byte, error) {
		var text []byte
		for _, r := range string(printed) {
			if obeyed(r) {
				text = append(text, view.Safe(string(r))...)
			} else {
				text = utf8.AppendRune(text, r)
			}
		}
		return text, nil
	})
	return printers.ResourcePrinterFunc(func(obj runtime.Object, w io.Writer) error {
		if printers.IsTerminal(w) {
			return safe.PrintObj(obj, w)
		}
		return printer.PrintObj(obj, w)
	})
}
