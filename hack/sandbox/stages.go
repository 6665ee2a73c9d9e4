package main

import (
	"fmt"
	"io/fs"
	"strings"
)

const (
	selectorStart = "\n    matchExpressions:\n"
	notManual     = `    - key: '.metadata.annotations["sandbox.grove.io/status"]'
      operator: NotIn
      values: [manual]
`
)

// loadStages joins kwok's "fast" stages into one file. Those that write a pod's
// status are narrowed to skip manual pods; kwok's own flag for that would also
// leave such pods terminating for ever.
func loadStages(kwokStages fs.FS) (string, error) {
	var documents []string
	for _, stage := range []struct {
		path            string
		writesPodStatus bool
	}{
		{"node/fast/node-initialize.yaml", false},
		{"node/heartbeat-with-lease/node-heartbeat-with-lease.yaml", false},
		{"pod/fast/pod-ready.yaml", true},
		{"pod/fast/pod-complete.yaml", true},
		{"pod/fast/pod-delete.yaml", false},
	} {
		content, err := fs.ReadFile(kwokStages, stage.path)
		if err != nil {
			return "", err
		}
		document := string(content)
		if stage.writesPodStatus {
			if strings.Count(document, selectorStart) != 1 {
				return "", fmt.Errorf("%s has no single matchExpressions list to extend", stage.path)
			}
			document = strings.Replace(document, selectorStart, selectorStart+notManual, 1)
		}
		documents = append(documents, document)
	}
	return strings.Join(documents, "\n---\n"), nil
}
