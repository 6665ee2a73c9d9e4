package task

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// shortestSecret keeps words like "true" from being masked. No generated password is shorter.
const shortestSecret = 10

// Mask hides the values of the passwords' environment in a text: a log, a message or a diff.
func Mask(passwords Files) *strings.Replacer {
	var secrets []string
	var collect func(n *yaml.Node)
	collect = func(n *yaml.Node) {
		// A key of several lines is printed with its line breaks escaped or indented.
		for line := range strings.Lines(n.Value) {
			if line = strings.TrimSpace(line); len(line) >= shortestSecret {
				secrets = append(secrets, line)
			}
		}
		for i, child := range n.Content {
			if n.Kind != yaml.MappingNode || i%2 == 1 {
				collect(child)
			}
		}
	}
	for _, data := range passwords {
		var document yaml.Node
		if yaml.Unmarshal(data, &document) == nil { // one that is malformed gets no further
			collect(&document)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "(hidden)")
	}
	return strings.NewReplacer(pairs...)
}
