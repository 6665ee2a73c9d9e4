package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/state"
)

// Printed is the JSON that Print writes.
type Printed struct {
	CgroupVersion int `json:"cgroupVersion"`
	// Pods is by namespace/name.
	Pods       map[string]PrintedPod          `json:"pods"`
	NodeSLO    *api.NodeSLO                   `json:"nodeSLO"`
	MetricSpec api.NodeMetricSpec             `json:"nodeMetricSpec"`
	Topology   *topology.NodeResourceTopology `json:"topology"`
}

// PrintedPod leaves out the pod itself, whose environment may hold secrets.
type PrintedPod struct {
	CgroupDir string             `json:"cgroupDir"`
	TaskIDs   map[string][]int32 `json:"taskIDs,omitempty"`
}

// Print writes what an informer finds out, and changes nothing. It gives up at the first fault.
func (d Daemon) Print(ctx context.Context, w io.Writer) error {
	o, err := d.Open()
	if err != nil {
		return err
	}
	defer o.Cgroups.Close()
	o.TaskIDs = true
	informer := state.New(o)

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { informer.Run(ctx) })
	if err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		if faults := o.Faults.Standing(); len(faults) > 0 {
			return false, errors.New(strings.Join(faults, "\n"))
		}
		return informer.HasSynced() && informer.Topology() != nil, nil
	}); err != nil {
		return err
	}

	printed := Printed{
		CgroupVersion: o.Cgroups.Version(), Pods: map[string]PrintedPod{},
		NodeSLO: informer.NodeSLO(), MetricSpec: informer.NodeMetricSpec(), Topology: informer.Topology(),
	}
	for _, pod := range informer.Pods() {
		printed.Pods[pod.Key()] = PrintedPod{pod.CgroupDir, pod.TaskIDs}
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(printed)
}
