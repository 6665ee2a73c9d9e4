//go:build unix

package sandbox

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
)

// Writes lists, from the audit log, what programs whose user agent contains the text
// have sent to a namespace, as in "patch pods/status". Refused requests count, and dry runs do not.
func (c *Cluster) Writes(namespace, userAgent string) ([]string, error) {
	log, err := os.Open(c.AuditLog)
	if err != nil {
		return nil, err
	}
	var writes []string
	lines := bufio.NewScanner(log)
	for lines.Scan() {
		var entry struct {
			Verb, UserAgent, RequestURI string
			ObjectRef                   struct{ Namespace, Resource, Subresource string }
		}
		// The last line may be only half written.
		if !bytes.Contains(lines.Bytes(), []byte(namespace)) || !bytes.Contains(lines.Bytes(), []byte(userAgent)) || json.Unmarshal(lines.Bytes(), &entry) != nil {
			continue
		}
		if ref := entry.ObjectRef; ref.Namespace == namespace && strings.Contains(entry.UserAgent, userAgent) && !strings.Contains(entry.RequestURI, "dryRun") {
			writes = append(writes, strings.TrimSuffix(entry.Verb+" "+ref.Resource+"/"+ref.Subresource, "/"))
		}
	}
	return writes, errors.Join(lines.Err(), log.Close())
}
