package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/view"
)

func (a *app) jobWhy() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say why a job's pods are not running",
		Long: `Say why a job's pods are not running, since when, and what would change that.
With the right to read all pods and nodes, the numbers are worked out now; otherwise they are the last reconciler's.`,
		Example: "  kubectl grove job why llm\n  kubectl grove job why llm -o json",
		Args:    names(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format != "" && format != "json" && format != "yaml" {
				return fmt.Errorf("--output=%q: choose json or yaml", format)
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			j, err := a.Jobs.Explain(cmd.Context(), c, c.namespace, args[0], a.Clock.Now())
			if err != nil {
				return err
			}
			if format == "" {
				return view.WriteWhy(a.Out, j, a.Clock.Now())
			}
			return writeData(a.Out, format, j)
		},
	}
	cmd.Flags().StringVarP(&format, "output", "o", "", "json or yaml")
	return cmd
}

func writeData(w io.Writer, format string, j *view.Job) error {
	// A script expects a list, even an empty one.
	j.Findings, j.Roles = append([]view.Finding{}, j.Findings...), append([]view.Role{}, j.Roles...)
	return encodeData(w, format, j)
}

func encodeData(w io.Writer, format string, value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	data = append(data, '\n')
	if err == nil && format == "yaml" {
		// The converter refuses raw controls, and puts some back.
		data, err = yaml.JSONToYAML(escapeControls(data))
	}
	if err == nil {
		_, err = w.Write(escapeControls(data))
	}
	return err
}

// escapeControls covers the characters that the encoders leave as they are, and that a terminal would obey.
func escapeControls(encoded []byte) []byte {
	var escaped []byte
	for _, r := range string(encoded) {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
