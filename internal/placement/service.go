package placement

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A serviceID is equal for the pods of one job that never end and request the same. It is zero for all others.
type serviceID uint64

// serviceOf goes by the requests, since no one label names a role in every kind of job.
func serviceOf(pod *corev1.Pod, requests requests) serviceID {
	job := kube.JobOf(pod)
	if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways || job == "" || kube.Deleting(pod) {
		return 0
	}
	id := hash([2]string{pod.Namespace, job})
	for _, r := range requests {
		id += hash(r)
	}
	return serviceID(id | 1)
}

// A service stands in for the scheduler's default spreading. It only keeps a node
// from having more than half of the pods, so that it takes at most one node more than packing would.
type service struct {
	// pods counts them by node.
	pods []int32
	half int32
}

// addServices leaves out the pods that say themselves how they are to be spread.
func (s *search) addServices() {
	byID := map[serviceID][]*class{}
	for _, c := range s.classes {
		if id := c.example.service; id != 0 && len(c.example.spreads) == 0 {
			byID[id] = append(byID[id], c)
		}
	}
	for id, classes := range byID {
		running := s.cluster.services[id]
		// Pods with devices that start together work together, and gain nothing from being apart.
		if len(running) == 0 && (classes[0].usesDevices() || headcount(classes) == 1) {
			continue
		}
		all, total := &service{pods: make([]int32, len(s.cluster.nodes))}, int32(headcount(classes))
		for n, pods := range running {
			all.pods[n], total = pods, total+pods
		}
		all.half = (total + 1) / 2
		for _, c := range classes {
			c.service = all
		}
	}
}

// crowds reports whether node n has its share of the class's service already.
func (c *class) crowds(n int) bool { return c.service != nil && c.service.pods[n] >= c.service.half }

func (c *Cluster) accountService(id serviceID, n int, sign int32) {
	if c.services[id] == nil {
		c.services[id] = map[int]int32{}
	}
	pods := c.services[id]
	if pods[n] += sign; pods[n] == 0 {
		delete(pods, n)
	}
	if len(pods) == 0 {
		delete(c.services, id)
	}
}
