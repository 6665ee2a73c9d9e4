package api_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestNodeSLOMerge(t *testing.T) {
	const on = `{cpuQOS: {enable: true}, memoryQOS: {enable: true}, resctrlQOS: {enable: true}}`
	const zeros = `minLimitPercent: 0, lowLimitPercent: 0, throttlingPercent: 0, priorityEnable: 0, priority: 0, oomKillGroup: 0`
	for _, tc := range []struct{ name, given, path, want string }{
		{"thresholds", `{}`, "resourceUsedThresholdWithBE", `{enable: false, cpuSuppressThresholdPercent: 65, cpuSuppressPolicy: cpuset, memoryEvictThresholdPercent: 70, cpuEvictPolicy: evictByRealLimit}`},
		{"zero wins", `cpuBurstStrategy: {cpuBurstPercent: 0}`, "cpuBurstStrategy", `{policy: none, cpuBurstPercent: 0, cfsQuotaBurstPercent: 300, cfsQuotaBurstPeriodSeconds: -1, sharePoolThresholdPercent: 50}`},
		{"what has no default passes", `systemStrategy: {schedFeatures: {A: false}}`, "systemStrategy", `{totalNetworkBandwidth: "0", schedFeatures: {A: false}}`},
		{"policies", `resourceQOSStrategy: {policies: {cpuPolicy: coreSched}}`, "resourceQOSStrategy.policies", `{cpuPolicy: coreSched, netQOSPolicy: tc}`},
		{"root", `{}`, "resourceQOSStrategy.cgroupRoot", `{blkioQOS: {enable: false}}`},
		{"false wins", `resourceQOSStrategy: {lsClass: {cpuQOS: {enable: true, coreExpeller: false}}}`, "resourceQOSStrategy.lsClass.cpuQOS", `{enable: true, groupIdentity: 2, schedIdle: 0, coreExpeller: false}`},
		{"sensitive memory", `resourceQOSStrategy: {lsrClass: ` + on + `}`, "resourceQOSStrategy.lsrClass.memoryQOS", `{enable: true, wmarkRatio: 95, wmarkScalePermill: 20, wmarkMinAdj: -25, ` + zeros + `}`},
		{"best-effort memory", `resourceQOSStrategy: {beClass: ` + on + `}`, "resourceQOSStrategy.beClass.memoryQOS", `{enable: true, wmarkRatio: 95, wmarkScalePermill: 20, wmarkMinAdj: 50, ` + zeros + `}`},
		{"best-effort CPU", `resourceQOSStrategy: {beClass: ` + on + `}`, "resourceQOSStrategy.beClass.cpuQOS", `{enable: true, groupIdentity: -1, schedIdle: 0, coreExpeller: false}`},
		{"best-effort cache", `resourceQOSStrategy: {beClass: ` + on + `}`, "resourceQOSStrategy.beClass.resctrlQOS", `{enable: true, catRangeStartPercent: 0, catRangeEndPercent: 30, mbaPercent: 100}`},
		{"off is neutral", `resourceQOSStrategy: {beClass: {memoryQOS: {wmarkRatio: 80}}}`, "resourceQOSStrategy.beClass.memoryQOS", `{enable: false, wmarkRatio: 0, wmarkScalePermill: 50, wmarkMinAdj: 0, ` + zeros + `}`},
		{"empty is neutral", `{}`, "resourceQOSStrategy.lsClass.cpuQOS", `{enable: false, groupIdentity: 0, schedIdle: 0, coreExpeller: false}`},
		{"the system class is not reset", `resourceQOSStrategy: {systemClass: {cpuQOS: {groupIdentity: 1}}}`, "resourceQOSStrategy.systemClass.cpuQOS.groupIdentity", `1`},
		{"network", `resourceQOSStrategy: {lsClass: {networkQOS: {egressLimit: 50M}}}`, "resourceQOSStrategy.lsClass.networkQOS", `{enable: false, ingressRequest: 0, ingressLimit: 0, egressRequest: 0, egressLimit: 50M}`},
		{"extensions go", `extensions: {a: 1}`, "extensions", `null`},
		{"host applications stay", `hostApplications: [{name: a, qos: BE}]`, "hostApplications", `[{name: a, qos: BE}]`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			merged, err := json.Marshal(decode[api.NodeSLOSpec](t, tc.given).WithDefaults())
			if err != nil {
				t.Fatal(err)
			}
			got := decode[any](t, string(merged))
			for key := range strings.SplitSeq(tc.path, ".") {
				fields, _ := got.(map[string]any)
				got = fields[key]
			}
			if diff := cmp.Diff(decode[any](t, tc.want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCollection(t *testing.T) {
	for policy, want := range map[string]string{
		`null`: "{1m0s 5m0s [5m0s 10m0s 30m0s] false}",
		`{reportIntervalSeconds: 0, aggregateDurationSeconds: -5, nodeAggregatePolicy: {}}`:                 "{30s 1m0s [5m0s 10m0s 30m0s] false}",
		`{nodeAggregatePolicy: {durations: []}, nodeMemoryCollectPolicy: usageWithPageCache}`:               "{1m0s 5m0s [] true}",
		`{nodeAggregatePolicy: {durations: [0s, 2m, 99h]}, nodeMemoryCollectPolicy: usageWithHotPageCache}`: "{1m0s 5m0s [2m0s 24h0m0s] false}",
		fmt.Sprintf(`{reportIntervalSeconds: %d, aggregateDurationSeconds: %[1]d}`, int64(math.MaxInt64)):   "{24h0m0s 1h0m0s [5m0s 10m0s 30m0s] false}",
	} {
		if got := fmt.Sprint(decode[api.NodeMetricSpec](t, "metricCollectPolicy: "+policy).Collection()); got != want {
			t.Errorf("%s: got %s, want %s", policy, got, want)
		}
	}
}

func TestClasses(t *testing.T) {
	const whole = `{resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1000m, memory: 1Gi}}}`
	for pod, want := range map[string]string{
		`spec: {containers: [{}]}`:                                  "BE koord-batch",
		`spec: {containers: [` + whole + `]}`:                       "LSR koord-prod",
		`spec: {containers: [` + whole + `], initContainers: [{}]}`: "LS koord-prod",
		`spec: ` + whole:                                            "LSR koord-prod",
		`{status: {qosClass: Burstable}, spec: {priority: 7999}}`:   "LS koord-mid",
		`spec: {priority: 9000}`:                                    "BE koord-prod",
		`{status: {qosClass: Burstable}, spec: {priority: 5000}}`:   "LS koord-batch",
		`spec: {priority: 3000}`:                                    "BE koord-free",
		`spec: {priority: 10000}`:                                   "BE koord-batch",
		`metadata: {labels: {koordinator.sh/qosClass: LSE}}`:        "LSE koord-prod",
		`metadata: {labels: {koordinator.sh/qosClass: odd, koordinator.sh/priority-class: koord-free}}`: "BE koord-free",
	} {
		if p := decode[*corev1.Pod](t, pod); fmt.Sprint(api.QoSOf(p), " ", api.PriorityOf(p)) != want {
			t.Errorf("%s: got %s %s, want %s", pod, api.QoSOf(p), api.PriorityOf(p), want)
		}
	}
}

func TestParseCPUsIsBounded(t *testing.T) {
	for text, size := range map[string]int{
		"": 0, "0-3,8\n": 5, "0-8191": 8192,
		"8192": -1, "0-2000000000": -1, "0-99999999999999999999": -1, strings.Repeat("0-4000,", 9999) + "1": -1, "3-1": -1, "-1": -1,
	} {
		if cpus, err := topology.ParseCPUs(text); (err != nil) != (size < 0) || cpus.Size() != max(size, 0) {
			t.Errorf("%.30q: got %d CPUs, %v", text, cpus.Size(), err)
		}
	}
}

// fields lists what a schema accepts at each path, but for devices, which ours takes as they come.
func fields(into map[string]string, path string, s *apiextensionsv1.JSONSchemaProps) {
	if strings.HasSuffix(path, ".devices[]") {
		return
	}
	limits, _ := json.Marshal([]any{s.Minimum, s.Maximum, s.Default, s.Enum}) //nolint:errchkjson // it was JSON
	into[path] = s.Type + string(limits)
	for name, property := range s.Properties {
		fields(into, path+"."+name, &property)
	}
	if s.Items != nil {
		fields(into, path+"[]", s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		fields(into, path+"{}", s.AdditionalProperties.Schema)
	}
}

func TestCRDsHaveTheOriginalsFields(t *testing.T) {
	names, _ := filepath.Glob("crds/*.yaml")
	if len(names) != 3 {
		t.Fatalf("the CRDs are %v", names)
	}
	for _, name := range names {
		var schemas [2]map[string]string
		for i, path := range []string{"../../../../shared/data/foreign-crds/" + filepath.Base(name), name} {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Skipf("the original CRDs are not here: %v", err)
			}
			schemas[i] = map[string]string{}
			for _, version := range decode[apiextensionsv1.CustomResourceDefinition](t, string(data)).Spec.Versions {
				fields(schemas[i], fmt.Sprintf("%s(stored=%t)", version.Name, version.Storage), version.Schema.OpenAPIV3Schema)
			}
		}
		if diff := cmp.Diff(schemas[0], schemas[1]); diff != "" {
			t.Errorf("%s (-original +ours):\n%s", name, diff)
		}
	}
}
