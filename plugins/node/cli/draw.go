package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/node/api"
)

func cell(text string) string { return cmp.Or(text, none) }

func seconds(n int64) string { return duration.HumanDuration(time.Duration(n) * time.Second) }

// draw is the report as text that is safe for a terminal, without its notes.
func (r *Report) draw(now time.Time) (string, error) {
	var text strings.Builder
	for _, line := range r.summary(now) {
		text.WriteString(view.Safe(line) + "\n")
	}
	for _, section := range []struct {
		rows  int
		table func() view.Table
	}{{len(r.NUMANodes), r.numaTable}, {len(r.Pods), r.podTable}, {len(r.HostApplications), r.applicationTable}, {len(r.Windows), r.windowTable}} {
		if section.rows == 0 {
			continue
		}
		text.WriteString("\n")
		table := section.table()
		if err := table.Write(&text); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}

func (r *Report) summary(now time.Time) []string {
	lines := []string{"Node:      " + r.Name}
	if r.CPUs > 0 {
		hardware := strings.Join([]string{view.Plural(r.Sockets, "socket"), view.Plural(len(r.NUMANodes), "NUMA node"), view.Plural(r.Cores, "core"), view.Plural(r.CPUs, "CPU")}, ", ")
		if r.Processor.Model != "" {
			hardware += " (" + r.Processor.Model + ")"
		}
		lines = append(lines, "Hardware:  "+hardware)
	}
	if r.CPUManager.Policy != "" {
		kubelet := "CPU policy " + r.CPUManager.Policy
		if r.CPUManager.ReservedCPUs != "" {
			kubelet += ", reserved CPUs " + r.CPUManager.ReservedCPUs
		}
		lines = append(lines, "Kubelet:   "+kubelet+", topology policy "+cell(r.TopologyPolicy))
	}
	if r.Used != nil {
		lines = append(lines,
			fmt.Sprintf("Used:      CPU %s, memory %s; outside pods and host applications, %s and %s", r.Used.cpu(), r.Used.memory(), r.SystemUsed.cpu(), r.SystemUsed.memory()),
			fmt.Sprintf("Reported:  %s ago, as averages over up to %s", view.Age(r.ReportedAt, now), seconds(r.AverageSeconds)))
	}
	return lines
}

func (r *Report) numaTable() view.Table {
	table := view.Table{Header: []string{"SOCKET", "NUMA", "CPUS", "PINNED", "SHARED", "CPU-USED", "MEMORY", "MEMORY-USED", "HUGE-PAGES"}}
	for _, n := range r.NUMANodes {
		table.Add(cell(n.Sockets), strconv.Itoa(n.ID), cell(n.CPUs), cell(n.Pinned), cell(n.Shared), n.Used.cpu(), size(n.MemoryBytes), n.Used.memory(), size(n.HugeBytes))
	}
	return table
}

func (r *Report) podTable() view.Table {
	table := view.Table{Header: []string{"NAMESPACE", "POD", "JOB", "PINNED", "NUMA", "CPU-USED", "CPU-REQUEST", "MEMORY-USED", "MEMORY-REQUEST"}}
	for _, p := range r.Pods {
		table.Add(p.Namespace, p.Name, cell(p.Job), cell(p.Pinned), cell(p.NUMANodes), p.Used.cpu(), p.Requested.cpu(), p.Used.memory(), p.Requested.memory())
	}
	return table
}

func (r *Report) applicationTable() view.Table {
	table := view.Table{Header: []string{"HOST-APPLICATION", "CPU-USED", "MEMORY-USED"}}
	for _, app := range r.HostApplications {
		table.Add(app.Name, app.Used.cpu(), app.Used.memory())
	}
	return table
}

func (r *Report) windowTable() view.Table {
	table := view.Table{Header: []string{"LAST", "RESOURCE", "AVERAGE", "P50", "P90", "P95", "P99"}}
	for _, window := range r.Windows {
		cpu, memory := []string{seconds(window.Seconds), "cpu"}, []string{seconds(window.Seconds), "memory"}
		for _, statistic := range []api.Statistic{api.Average, api.P50, api.P90, api.P95, api.P99} {
			cpu, memory = append(cpu, window.Used[statistic].cpu()), append(memory, window.Used[statistic].memory())
		}
		table.Add(cpu...)
		table.Add(memory...)
	}
	return table
}
