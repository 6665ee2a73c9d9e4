package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

func TestCommandsAskOnATerminal(t *testing.T) {
	w := onDemand(t)
	w.create(w.wholeNodes("s", 2))
	w.settle()
	question := "Delete s (2 pods) in namespace " + w.ns + "? [y/N] "
	ask := func(keys string) *onTerminal {
		return w.startOnTerminal(w.Kubeconfig, []string{"NO_COLOR=1"}, "job", "delete", "s", "--wait=false").answer(question, keys)
	}
	const endOfInput, interrupt = "\x04", "\x03"
	for _, keys := range []string{"\r", "n\r", "yes please\r", endOfInput, "y" + endOfInput + endOfInput} {
		w.must(contains(ask(keys).screen(1), "\nerror: cancelled; nothing was changed\n"))
	}
	w.must(contains(ask(interrupt).screen(1), "\nerror: interrupted\n"))
	w.must(same("jobs", w.storedJobs(), []string{"s"}))
	w.must(contains(ask(" Y\r").screen(0), "podcliqueset.grove.io/s deleted"))
	w.must(same("jobs", w.storedJobs(), nil))
}

func TestCommandsColourOnlyATerminalThatAllowsIt(t *testing.T) {
	w := onDemand(t)
	w.create(w.wholeNodes("a-longer-name", 1), w.wholeNodes("s", 1))
	ages, colours := regexp.MustCompile(` (\d+[ms])+\b *`), regexp.MustCompile("\x1b\\[\\d+m")
	for words, coloured := range map[string]string{
		"job list":  "\x1b[33mWaiting\x1b[0m",
		"job get s": "\x1b[33mWaiting\x1b[0m",
		"job why s": "\x1b[33mNothing is reconciling: job s\x1b[0m",
	} {
		shown := func(env string) string {
			return ages.ReplaceAllString(w.startOnTerminal(w.Kubeconfig, []string{env}, strings.Fields(words)...).screen(0), "")
		}
		inColour := shown("TERM=xterm")
		w.must(contains(inColour, coloured))
		for _, refusal := range []string{"TERM=dumb", "NO_COLOR=1"} {
			w.must(same(words+" with "+refusal, shown(refusal), colours.ReplaceAllString(inColour, "")))
		}
		w.must(want("colour in a pipe", strings.Contains(w.grove(strings.Fields(words)...).stdout, "\x1b"), false))
	}
	w.must(contains(w.startOnTerminal(w.Kubeconfig, nil, "job", "get", "absent").screen(1), "\x1b[31merror:\x1b[0m job"))
}

func TestCommandsPassNoControlSequenceToATerminal(t *testing.T) {
	const text, controls = "begin\x1b]0;title\x07\x1b[2J\u009b31m\r\x7f\u202eend", "\x1b\x07\u009b\r\x7f\u202e"
	w := onDemand(t)
	w.addNodes(1)
	set := w.wholeNodes("s", 1)
	set.Annotations = map[string]string{"note": text}
	set.Spec.Template.Cliques[0].Annotations = map[string]string{manualStatus: "manual"}
	w.create(set)
	w.converges("the pod has a node", func() error { return want("bound", w.tally("s").bound, 1) })
	crash, err := json.Marshal(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: text}},
	}}})
	w.must(err)
	w.setStatus(w.pods("s")["s-0-w-0"], string(crash))
	binding := w.addBinding()
	w.succeeded(w.kubectl("", "annotate", "clustertopologybinding", binding.Name, "note="+text))

	// An admission webhook's warnings and refusals, and the server's version, are the cluster's text too.
	proxy := w.adminProxy()
	talkative := mockAPIServer(t, func(rw http.ResponseWriter, r *http.Request) {
		quoted, _ := json.Marshal(text)
		rw.Header().Add("Warning", "299 - \"begin\u202ewarning\"")
		switch {
		case r.URL.Path == "/version":
			fmt.Fprintf(rw, `{"gitVersion":%s}`, quoted)
		case r.Method == http.MethodPatch:
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(rw, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":403,"message":%s}`, quoted)
		default:
			proxy.ServeHTTP(rw, r)
		}
	})
	for words, code := range map[string]int{
		"job list -o wide": 0, "job list -o json": 0, "job list -o yaml": 0, "job why s": 0, "job why s -o yaml": 0, "job why s -o json": 0,
		"job get s -o yaml": 0, "job get s -o jsonpath={.metadata.annotations.note}": 0, "job get s -o jsonpath-as-json={.metadata}": 0,
		"job get s --template={{.metadata.annotations.note}}": 0, "job why s -o go-template={{.findings}}": 0,
		"topology list -o yaml": 0, "version": 0, "version -o yaml": 0, "check": 1, "job suspend s": 1,
	} {
		screen := w.startOnTerminal(talkative, []string{"NO_COLOR=1"}, strings.Fields(words)...).screen(code)
		if strings.ContainsAny(screen, controls) || !strings.Contains(screen, "]0;title") || !strings.Contains(screen, `warning: begin\u202ewarning`) {
			t.Errorf("%s: want the text and the warning, escaped, in %q", words, screen)
		}
	}

	// What a program reads is the data itself.
	w.must(want("jsonpath in a pipe", w.grove("job", "get", "s", "-o", "jsonpath={.metadata.annotations.note}").stdout, text))
	var fromJSON, fromYAML api.PodCliqueSet
	w.must(json.Unmarshal([]byte(w.grove("job", "get", "s", "-o", "json").stdout), &fromJSON))
	w.must(yaml.Unmarshal([]byte(w.grove("job", "get", "s", "-o", "yaml").stdout), &fromYAML))
	w.must(same("the notes", []string{fromJSON.Annotations["note"], fromYAML.Annotations["note"]}, []string{text, text}))
}
