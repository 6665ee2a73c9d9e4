package integration

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

func TestCommandsCompleteNamesFromTheCluster(t *testing.T) {
	w := onDemand(t)
	w.addRacks("b1/r1 b1/r2 b2/r3")
	w.create(w.tenPods(true), w.wholeNodes("other", 1))
	w.settle()
	// On a busy machine, completion may give up before the server answers.
	offers := func(kubeconfig, line, offered string) {
		w.Helper()
		w.eventually(line+" is completed", func() error {
			words := strings.Split("__complete -n "+w.ns+" "+line, " ")
			r := w.succeeded(w.execute(command(w.Context(), kubeconfig, "kubectl-grove", words...), ""))
			return want("offered", columns(r.stdout), columns(offered+" :4"))
		})
	}
	offers(w.Kubeconfig, "topology get --depth ", "block host rack")
	w.addBinding()
	for line, offered := range map[string]string{
		"job get ":                                "other s",
		"job why o":                               "other",
		"job get s ":                              "",
		"job delete s ":                           "other",
		"job wait pcs/":                           "pcs/other pcs/s",
		"job logs pod/":                           "",
		"reconcile ":                              "other s",
		"job create ":                             "",
		"job scale s --role ":                     "a b c g",
		"job restart --role ":                     "a b c g w",
		"job logs s -c ":                          "main",
		"job list -n " + w.ns[:8]:                 w.ns,
		"job create x --pack ":                    "block host rack",
		"job create x --topology absent --pack ":  "",
		"job create x --topology ":                w.ns,
		"job create x --priority-class system-no": "system-node-critical",
		"topology delete ":                        w.ns,
		"topology get " + w.ns + " --depth r":     "rack",
		"topology create x --level ra":            "rack=" + rackLabel,
		"topology create x --level row=test.ex":   "row=" + blockLabel + " row=" + rackLabel,
	} {
		offers(w.Kubeconfig, line, offered)
	}

	viewer := w.tenant("view")
	offers(viewer, "job get ", "other s")
	offers(viewer, "job list -n ", "")
	silent := mockAPIServer(t, func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" {
			w.adminProxy().ServeHTTP(rw, r)
		} else {
			<-r.Context().Done()
		}
	})
	offers(silent, "job get ", "")
}

func TestCommandsPickJobsByLabelAcrossNamespaces(t *testing.T) {
	w := onDemand(t)
	far := newWorld(t, w.cluster)
	labelled := func(set *api.PodCliqueSet) *api.PodCliqueSet {
		set.Labels = map[string]string{"team": w.ns}
		return set
	}
	w.create(labelled(w.wholeNodes("a", 1)), w.wholeNodes("b", 1))
	far.create(labelled(far.wholeNodes("c", 1)))
	w.settle()
	far.settle()
	team := func(words string) []string { return strings.Fields("job " + words + " -l team=" + w.ns) }
	suspended := func() (all []bool) {
		for _, set := range []*api.PodCliqueSet{get[api.PodCliqueSet](w, "a"), get[api.PodCliqueSet](w, "b"), get[api.PodCliqueSet](far, "c")} {
			all = append(all, set.Spec.Suspend)
		}
		return all
	}

	w.failed(w.run(team("suspend -A")...), w.ns+"/a (1 pod)", far.ns+"/c (1 pod)", "--yes")
	w.must(contains(w.grove(team("suspend -A --dry-run=server")...).stdout, far.ns+" podcliqueset.grove.io/c suspended (server dry run)"))
	w.must(same("suspended", suspended(), []bool{false, false, false}))
	w.grove(team("suspend -A --yes")...)
	w.must(same("suspended", suspended(), []bool{true, false, true}))
	w.must(want("-o name", w.grove(team("resume -o name")...).stdout, "podcliqueset.grove.io/a\n"))
	w.must(same("suspended", suspended(), []bool{false, false, true}))

	w.grove("job", "scale", "--all", "--replicas", "2", "--yes")
	w.must(want("replicas of b", get[api.PodCliqueSet](w, "b").Spec.Replicas, 2))
	w.failed(w.run("job", "restart", "--all", "--now"), "Delete 4 pods of a, b at once?")
	w.must(contains(w.grove("job", "restart", "-l", "team=none").stderr, "No matching jobs"))
	w.grove(team("delete -A --yes --wait=false")...)
	w.must(same("jobs", append(w.storedJobs(), far.storedJobs()...), []string{"b"}))
}

func TestCommandsReportAsData(t *testing.T) {
	w := onDemand(t)
	w.must(want("the image", w.grove("version", "-o", "jsonpath={.agentImage}").stdout, agentImage))
	// The suite's agent pod fits no node, and no agent runs yet.
	checked := w.run("check", "-o", "json")
	w.failed(checked, "failed")
	var report struct {
		Failed int
		Checks []install.Result
	}
	w.must(json.Unmarshal([]byte(checked.stdout), &report))
	w.must(want("some failed", report.Failed > 0, true))
	w.must(want("the first verdict", report.Checks[0].Verdict, install.OK))
}
