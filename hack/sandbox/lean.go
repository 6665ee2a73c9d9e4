package main

import (
	"runtime"
	"strconv"
)

// runtimeSettings is the servers' environment for Go's runtime.
func (c *cluster) runtimeSettings() []string {
	// At Go's default, the API server spends up to a third of its time collecting garbage.
	settings := []string{"GOGC=200"}
	if c.Lean {
		// Where other sandboxes keep the cores busy, waking a further thread for a goroutine gains nothing.
		settings = append(settings, "GOMAXPROCS="+strconv.Itoa(max(1, runtime.GOMAXPROCS(0)/2)))
	}
	return settings
}

// leanArgs spares a server work whose result no test sees.
func (c *cluster) leanArgs(name string) []string {
	if !c.Lean {
		return nil
	}
	return map[string][]string{
		// On a port that also serves HTTP, etcd passes gRPC through net/http, which is much slower.
		etcd: {"--listen-client-http-urls=" + localURL(c.Ports.Etcd)},
		// Without priority and fairness, the API server refuses what exceeds these limits. 0 is none.
		apiServer: {"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0"},
		// It annotates every node, for the kubelet's caches.
		controllerManager: {"--controllers=*,-ttl-controller"},
	}[name]
}

func (c *cluster) etcdGRPCURL() string {
	if c.Lean {
		return localURL(c.Ports.EtcdGRPC)
	}
	return localURL(c.Ports.Etcd)
}
