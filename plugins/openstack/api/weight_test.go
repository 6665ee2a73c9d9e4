package api

import (
	"fmt"
	"strings"
	"testing"
)

func TestALargeSpecTimesManyHostsIsRefused(t *testing.T) {
	for domains, refused := range map[int]bool{10: false, 10_000: true} {
		vms, metal := &OpenStackVMSet{}, &OpenStackBaremetalSet{}
		vms.Spec.VMCount, metal.Spec.Count = MaxHosts, MaxHosts
		vms.Spec.DNSSearchDomains, metal.Spec.DNSSearchDomains = make([]string, domains), make([]string, domains)
		for _, set := range []Object{vms, metal} {
			if errs := fmt.Sprint(Validate(set)); strings.Contains(errs, "memory") != refused {
				t.Errorf("%T with %d search domains: %s", set, domains, errs)
			}
		}
	}
}
