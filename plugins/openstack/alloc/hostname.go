// Package alloc decides who gets which hostname, address and machine. Its
// functions are pure, and none takes longer for a larger range.
package alloc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Hostnames returns an IPSet's hosts: those that it has, less the deleted, and then the lowest unused names up to its count.
func Hostnames(spec *api.IPSetSpec, have []string) []string {
	deleted := setOf(spec.DeletedHosts)
	names := slices.DeleteFunc(slices.Clone(have), func(name string) bool { return deleted[name] })
	used, role := setOf(names), strings.ToLower(spec.RoleName)
	if spec.VIP && len(names) == 0 && spec.HostCount > 0 {
		return []string{role}
	}
	for index := 0; !spec.VIP && len(names) < spec.HostCount; index++ {
		if name := role + "-" + strconv.Itoa(index); !used[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ByIndex orders hostnames by role and then by number, so that compute-2 comes before compute-10.
func ByIndex(a, b string) int {
	role := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(cmp.Compare(role(a), role(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
