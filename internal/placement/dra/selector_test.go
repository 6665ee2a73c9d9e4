package dra

import (
	"strings"
	"testing"
)

func TestReads(t *testing.T) {
	tests := map[string]string{
		`device.driver == 'd' && 'x' in device.capacity['d']`:                       "",
		`device.attributes['d'].a == 1 || device.attributes['d']['b'] == 1`:         "a b",
		`has(device.attributes.d.a) && device.attributes['d'].?b.orValue(0) == 1`:   "a b",
		`[1].all(i, device.attributes['d'].a == i)`:                                 "a",
		`'a' in device.attributes['d']`:                                             "all",
		`device.attributes['d']['uu' + 'id'] == 'x'`:                                "all",
		`device.attributes[device.driver].a == 1`:                                   "all",
		`cel.bind(d, device, d.attributes['d'].a == 1)`:                             "all",
		`device.attributes['d'].exists(name, device.attributes['d'][name] == true)`: "all",
	}
	var in interpreter
	for expression, want := range tests {
		program := in.programs().GetOrCompile(expression)
		if program.Error != nil {
			t.Fatal(program.Error)
		}
		var r reads
		r.add(program)
		got := strings.Join(r.names, " ")
		if r.all {
			got = "all"
		}
		if got != want {
			t.Errorf("%s reads %q, want %q", expression, got, want)
		}
	}
}

func TestNodesThatDifferInWhatIsReadShareNoAnswer(t *testing.T) {
	scenes := map[string]scene{}
	for _, expression := range []string{
		`device.attributes['gpu.nvidia.com'].uuid == 'n1/0'`,
		`device.attributes['gpu.nvidia.com']['uu' + 'id'] == 'n1/0'`,
	} {
		scenes[expression] = scene{func(w *world) {
			for _, node := range []string{"n0", "n1", "n2"} {
				w.gpus(node, "H100", 1)
			}
			w.gang(1, w.claiming(exactly(gpuDriver, where(expression))))
		}, "n1"}
	}
	checkScenes(t, scenes)
}
