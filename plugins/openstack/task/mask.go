package task

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// shortestSecret keeps words like "true" from being masked. No generated password is shorter.
const shortestSecret = 10

const hidden = "(hidden)"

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
		pairs = append(pairs, secret, hidden)
	}
	return strings.NewReplacer(pairs...)
}

// MaskDiff also hides, in a unified diff, what a present password has replaced, and the value of any key that is named like a secret.
func MaskDiff(passwords Files, patch string) string {
	names := []string{`[\w.:-]*(?:password|passphrase|secret|token)`}
	for _, data := range passwords {
		var env struct {
			Defaults map[string]yaml.Node `yaml:"parameter_defaults"`
		}
		_ = yaml.Unmarshal(data, &env) // one that is malformed names nothing
		for name := range env.Defaults {
			names = append(names, regexp.QuoteMeta(name))
		}
	}
	named := regexp.MustCompile(`(?i)(\b(?:` + strings.Join(names, "|") + `)["']?(?:: +| *= *)["']?)[^\s"'].*`)
	hunks := strings.Split(Mask(passwords).Replace(patch), "\n@@ ")
	for h, hunk := range hunks {
		lines := strings.Split(hunk, "\n")
		// leads is what stands before a password, as the other side's line would begin.
		var leads []string
		for _, line := range lines {
			if lead, _, found := strings.Cut(line, hidden); found && lead != "" && (lead[0] == '+' || lead[0] == '-') {
				leads = append(leads, map[byte]string{'+': "-", '-': "+"}[lead[0]]+lead[1:])
			}
		}
		for i, line := range lines {
			if strings.HasPrefix(line, "diff --git ") {
				leads = nil // the next file's header
			}
			if strings.Contains(line, hidden) {
				continue
			}
			if at := slices.IndexFunc(leads, func(lead string) bool { return strings.HasPrefix(line, lead) }); at >= 0 {
				lines[i] = leads[at] + hidden
			} else if strings.ContainsAny(line, ":=") {
				lines[i] = named.ReplaceAllString(line, "${1}"+hidden)
			}
		}
		hunks[h] = strings.Join(lines, "\n")
	}
	return strings.Join(hunks, "\n@@ ")
}
