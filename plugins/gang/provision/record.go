package provision

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// annotationRecord is on a gang from before its first request exists until its last
// has gone, so that a gang without it costs no call to the API server.
const annotationRecord = "grove.io/provisioning"

// record is what must outlive a request, and the process.
type record struct {
	// Need is the digest of what was asked for, and Attempt counts the requests for it that came to nothing.
	Need    string `json:"need"`
	Attempt int    `json:"attempt"`
	// Reported is the reason of the last event.
	Reported string `json:"reported,omitempty"`
}

func recordOf(g *api.PodGang) record {
	var r record
	if json.Unmarshal([]byte(g.Annotations[annotationRecord]), &r) != nil {
		return record{}
	}
	return r
}

func (r record) String() string {
	encoded, _ := json.Marshal(r) //nolint:errchkjson // strings and a number
	return string(encoded)
}

// requestName differs for each need and attempt, since a request cannot be changed or tried again.
func (r record) requestName(g *api.PodGang) string {
	const maxPrefix = 200
	return fmt.Sprintf("%s-%s-%d", strings.TrimRight(g.Name[:min(len(g.Name), maxPrefix)], ".-"), r.Need, r.Attempt)
}
