//go:build unix

package manual

import (
	"io"
	"maps"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-grove/grove/test/harness"
	"github.com/kubectl-grove/grove/test/markdown"
)

// examples says how to run a page whose commands are separate examples, and not one sequence of steps.
type examples struct {
	page string
	// before has the script that makes what a command takes for granted, by how the command begins.
	before map[string]string
	// omitted says why a command cannot run on a sandbox, by how it begins.
	omitted map[string]string
}

func pagesOfExamples() []examples {
	const teamsObjects = "kubectl create configmap settings -n team; kubectl create secret generic token -n team --from-literal key=value"
	return []examples{{
		page: "backups",
		before: map[string]string{
			"kubectl grove backup create": "kubectl create namespace team; " + teamsObjects + "; kubectl grove job create llm -n team --image server:1 --wait",
			// The same sandbox, emptied, plays the new cluster.
			"kubectl grove install --context new": `kubectl config set-context new --cluster sandbox
kubectl grove job delete llm -n team --yes; kubectl delete configmap/settings secret/token -n team`,
			"kubectl grove backup restore team.tar.gz.age --map-namespace": "kubectl get podcliqueset/llm configmap/settings secret/token -n team",
		},
		omitted: map[string]string{
			"kubectl grove backup diff team.tar.gz\n": "it illustrates the format, with changes that the page does not make",
		},
	}, {
		page: "install",
		before: map[string]string{
			"kubectl grove install --replicas 2":     "kubectl label nodes --all pool=system",
			"for namespace":                          "kubectl create namespace team-a; kubectl create namespace team-b; echo '{\"auths\": {}}' >config.json",
			"kubectl grove install --enable storage": "echo 'image: registry.example/provider:1' >provider.yaml",
		},
		omitted: map[string]string{
			"kubectl krew":                     "it needs a hosted index; test/e2e/krew serves one",
			"kubectl grove completion install": "it would write beside the binary that all suites share; cmd/kubectl-grove tests it",
			"make image":                       "it needs a registry; hack/image tests the push",
			"helm ":                            "it needs Helm and a release's chart, which have a test of their own",
		},
	}}
}

// notRun says why the commands of the remaining task pages are only checked for their names and flags.
func notRun() map[string]string {
	return map[string]string{
		"backup-storage": "it needs an S3 server and a damaged backup",
		"migrating":      "it needs another project's operator",
		"nodes":          "it needs a real node",
		"storage":        "it needs a storage provider",
	}
}

func TestEveryTaskPageIsAccountedFor(t *testing.T) {
	pages, err := markdown.ReadAll("../..")
	must(t, err)
	known := slices.Concat(walkthroughs(), slices.Collect(maps.Keys(notRun())))
	for _, e := range pagesOfExamples() {
		known = append(known, e.page)
	}
	var found []string
	for _, page := range pages {
		// The pages in openstack/ need hypervisors and machines.
		if dir, name := path.Split(page.Path); dir == "docs/tasks/" {
			found = append(found, strings.TrimSuffix(name, ".md"))
		}
	}
	must(t, harness.Same("the task pages", slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(known))))
}

// try runs the examples on a terminal, since some ask questions.
func (s *site) try(t *testing.T, sh *shell, e examples) {
	t.Helper()
	page, err := markdown.Read(s.root, "docs/tasks/"+e.page+".md")
	must(t, err)
	unused := maps.Clone(e.before)
	maps.Copy(unused, e.omitted)
	lookUp := func(entries map[string]string, command markdown.Command) (string, bool) {
		for start, entry := range entries {
			if strings.HasPrefix(command.Text, start) {
				delete(unused, start)
				return entry, true
			}
		}
		return "", false
	}
	for _, block := range page.Blocks {
		commands, err := block.Commands()
		must(t, err)
		for _, command := range commands {
			if reason, ok := lookUp(e.omitted, command); ok {
				t.Logf("%s:%d is not run, because %s", page.Path, command.Line, reason)
				continue
			}
			if script, ok := lookUp(e.before, command); ok {
				sh.must(script)
			}
			await(t, page, command, sh.runOnTerminal, nil)
		}
	}
	for start := range unused {
		t.Errorf("%s no longer has a command that begins with %q", page.Path, start)
	}
}

// runOnTerminal agrees to whatever the command asks, and types a passphrase where it wants one.
func (sh *shell) runOnTerminal(command string) (output string, code int) {
	sh.t.Helper()
	cmd := exec.CommandContext(sh.t.Context(), "bash", "-e", "-o", "pipefail", "-c", command)
	cmd.Dir, cmd.Env = sh.dir, sh.env
	p, keyboard, err := harness.StartOnTerminal(cmd)
	must(sh.t, err)
	question, answered := regexp.MustCompile(`(?i)\[y/N\]|passphrase[^\n]*: `), 0
	must(sh.t, harness.Eventually(sh.t.Context(), 20*time.Millisecond, func() error {
		for _, asked := range question.FindAllString(p.Output(), -1)[answered:] {
			answer := "correct horse battery staple\n"
			if asked == "[y/N]" {
				answer = "y\n"
			}
			_, _ = io.WriteString(keyboard, answer)
			answered++
		}
		return harness.Want("exited, after printing\n"+p.Output(), p.Exited(), true)
	}))
	return p.Output(), cmd.ProcessState.ExitCode()
}
