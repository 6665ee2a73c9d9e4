package stack

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubectl-grove/grove/internal/kube/manifest"
)

// Limits of one document, with its aliases expanded.
const (
	maxNodes = 1_000_000
	maxDepth = 200
)

// Parse returns a YAML document as a tree without aliases. An empty one is an empty mapping.
//
// Scalars are never decoded. Heat reads YAML 1.1, in which yes, 010 and 1:30
// mean other things than here, so they must reach it as they were written.
func Parse(name string, data []byte) (*yaml.Node, error) {
	text, err := manifest.Text(name, data)
	if err != nil {
		return nil, err
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, cmp.Or(manifest.CheckSyntax(name, text), fmt.Errorf("%s: %w", name, err))
		}
		if !isNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
	switch len(documents) {
	case 0:
		return &yaml.Node{Kind: yaml.MappingNode}, nil
	case 1:
		budget := maxNodes
		if root := expand(documents[0], &budget, 0); budget >= 0 {
			return root, nil
		}
		return nil, fmt.Errorf("%s: with its aliases expanded, it has more than %d values or %d levels", name, maxNodes, maxDepth)
	}
	return nil, fmt.Errorf("%s:%d: a second document begins; Heat reads one from each file", name, documents[1].Line)
}

// expand copies a tree in block style, without comments. It gives up once the budget is negative.
func expand(n *yaml.Node, budget *int, depth int) *yaml.Node {
	if *budget--; *budget < 0 || depth > maxDepth {
		*budget = -1
		return &yaml.Node{}
	}
	if n.Kind == yaml.AliasNode {
		return expand(n.Alias, budget, depth+1)
	}
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value, Line: n.Line, Style: n.Style & yaml.TaggedStyle}
	if n.Kind == yaml.ScalarNode && (n.Style != out.Style || strings.Contains(n.Value, "\n")) {
		out.Style |= yaml.DoubleQuotedStyle // the one style that can hold any text
	}
	var inherited []*yaml.Node
	for i := 0; i < len(n.Content); i++ {
		if n.Kind != yaml.MappingNode || i%2 != 0 || n.Content[i].Tag != "!!merge" {
			out.Content = append(out.Content, expand(n.Content[i], budget, depth+1))
			continue
		}
		i++
		if from := expand(n.Content[i], budget, depth+1); from.Kind == yaml.SequenceNode {
			inherited = append(inherited, from.Content...)
		} else {
			inherited = append(inherited, from)
		}
	}
	for _, from := range inherited {
		for key, value := range Entries(from) {
			if Field(out, key.Value) == nil {
				out.Content = append(out.Content, key, value)
			}
		}
	}
	return out
}

// Encode writes a tree from Parse.
func Encode(n *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(n), encoder.Close())
	return out.Bytes(), err
}

// Entries yields the keys and values of a mapping, and nothing for any other node or for nil.
func Entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; isMapping(n) && i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Field returns a mapping's value, or nil. Of a repeated key the last counts, as in Heat.
func Field(n *yaml.Node, name string) (found *yaml.Node) {
	for key, value := range Entries(n) {
		if key.Value == name {
			found = value
		}
	}
	return found
}

func isMapping(n *yaml.Node) bool { return n != nil && n.Kind == yaml.MappingNode }
func isNull(n *yaml.Node) bool    { return n.Tag == "!!null" }
func isText(n *yaml.Node) bool    { return n != nil && n.Tag == "!!str" }

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value}
}

func deleteEntries(n *yaml.Node, unwanted func(key, value *yaml.Node) bool) {
	for i := len(n.Content) - 2; isMapping(n) && i >= 0; i -= 2 {
		if unwanted(n.Content[i], n.Content[i+1]) {
			n.Content = slices.Delete(n.Content, i, i+2)
		}
	}
}
