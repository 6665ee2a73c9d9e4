//go:build unix

package playbooks

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/gitrepo/gittest"
	"github.com/kubectl-grove/grove/plugins/openstack/stack"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

const (
	password    = "s3cretS3cretS3cret"
	heatToken   = "OnlyThisJobsHeat"
	anyTemplate = "heat_template_version: wallaby\n"
	rendered    = `parameter_defaults:
  ControllerCount: 2
  ControllerHostnameFormat: controller-%index%
  ComputeCount: 0
  ComputeHostnameFormat: compute-%index%
  HostnameMap: {}
  DeployedServerPortMap:
    controller-0-ctlplane: {fixed_ips: [{ip_address: 192.0.2.1}]}
    controller-7-ctlplane: {fixed_ips: [{ip_address: 192.0.2.7}]}
resource_registry: {OS::TripleO::Port: ports/port.yaml}
`
)

type texts = map[string]string

// fakeHeat answers as Heat does, but evaluates nothing. The end-to-end suite has the real one.
type fakeHeat struct {
	request stack.Request
	exists  bool
	// unready is the number of calls that fail first.
	unready int
	// refusal is the answer to a create, and failure the fate of the stack.
	refusal, failure string
	outputs          texts
}

func (h *fakeHeat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const address = "/stacks/overcloud/id"
	call := r.Method + " " + r.URL.Path
	output, known := h.outputs[strings.TrimPrefix(call, "GET "+address+"/outputs/")]
	switch h.unready--; {
	case r.Header.Get("X-Auth-Token") != heatToken:
		w.WriteHeader(http.StatusUnauthorized)
	case h.unready >= 0:
		w.WriteHeader(http.StatusServiceUnavailable)
	case call == "GET /stacks" && h.exists:
		fmt.Fprint(w, `{"stacks": [{"id": "id", "stack_name": "overcloud"}]}`)
	case call == "GET /stacks":
		fmt.Fprint(w, `{"stacks": []}`)
	case call == "DELETE "+address:
		h.exists = false
	case call == "POST /stacks" && (h.exists || h.refusal != "" || json.NewDecoder(r.Body).Decode(&h.request) != nil):
		http.Error(w, fmt.Sprintf(`{"error": {"message": %q}}`, h.refusal), http.StatusBadRequest)
	case call == "POST /stacks":
		h.exists = true
		fmt.Fprint(w, `{"stack": {"id": "id"}}`)
	case call == "GET "+address && h.exists && h.failure != "":
		fmt.Fprintf(w, `{"stack": {"stack_status": "CREATE_FAILED", "stack_status_reason": %q}}`, h.failure)
	case call == "GET "+address && h.exists:
		fmt.Fprint(w, `{"stack": {"stack_status": "CREATE_COMPLETE"}}`)
	case call == "GET "+address+"/environment":
		// It has only what the templates declare.
		fmt.Fprint(w, `{"parameter_defaults": {"HostnameMap": {"controller-1": "controller-7"}, "CephClientUserName": "******"}}`)
	case known:
		fmt.Fprintf(w, `{"output": {%s}}`, output)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// bench is a Job's surroundings.
type bench struct {
	*testing.T
	job    Job
	inputs map[task.Input]task.Files
	heat   *fakeHeat
	git    *gittest.Server
	log    bytes.Buffer
}

// newBench has the inputs of a user who brings a template and playbooks.
func newBench(t *testing.T) *bench {
	b := &bench{T: t, git: gittest.Start(t), heat: &fakeHeat{outputs: texts{
		"EndpointMap": `"output_value": {"Nova": 1}`, "HostsEntry": `"output_value": ["a"]`, "GlobalConfig": `"output_value": {"b": 2}`,
	}}}
	server, scheme := httptest.NewServer(b.heat), runtime.NewScheme()
	t.Cleanup(server.Close)
	b.must(api.AddToScheme(scheme))
	b.job = Job{
		Generate: task.Generate{Namespace: "cloud", Generator: "default", Hash: "one", Release: api.Release171},
		Share:    t.TempDir(), Heat: stack.Client{URL: server.URL, Poll: time.Millisecond, Patience: time.Minute},
		Cluster: fake.NewClientBuilder().WithScheme(scheme).Build(), Clock: clock.RealClock{}, Log: &b.log,
	}
	b.inputs = map[task.Input]task.Files{
		task.InputRendered:  {renderedFile: []byte(rendered), networksFile: []byte("- name: External\n"), "nic.j2": []byte("{{ x }}")},
		task.InputCustom:    {},
		task.InputPasswords: {"passwords.yaml": []byte("parameter_defaults: {AdminPassword: " + password + "}")},
		task.InputTarballs:  {"own.tar": b.pack(texts{template: anyTemplate, "playbooks/deploy_steps_playbook.yaml": "[]\n"})},
	}
	return b
}

func (b *bench) must(errs ...error) {
	b.Helper()
	if err := errors.Join(errs...); err != nil {
		b.Fatalf("%v\n%s", err, &b.log)
	}
}

func (b *bench) same(what string, got, want any) {
	b.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		b.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (b *bench) pack(files texts) []byte {
	var out bytes.Buffer
	archive, tree := tar.NewWriter(&out), fstest.MapFS{}
	for name, text := range files {
		if tree[name] = (&fstest.MapFile{Data: []byte(text), Mode: 0o644}); strings.HasPrefix(text, "-> ") {
			tree[name] = &fstest.MapFile{Data: []byte(text[3:]), Mode: os.ModeSymlink}
		}
	}
	b.must(archive.AddFS(tree), archive.Close())
	return out.Bytes()
}

func (b *bench) write(dir string, files texts) {
	for name, text := range files {
		b.must(os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o700), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
}

// run mounts the inputs afresh, as a new pod does.
func (b *bench) run() error {
	job := b.job
	if job.Root = task.Root(b.TempDir()); job.Digest == "" {
		job.Digest = task.Digest(b.inputs)
	}
	b.must(writeFiles(job.Root.Dir(task.InputHeat), task.Files{task.KeyHeatPassword: []byte(heatToken)}))
	for input, files := range b.inputs {
		b.must(writeFiles(job.Root.Dir(input), files))
	}
	b.must(writeFiles(job.Root.Dir(task.InputGit), b.git.Secret))
	return job.Run(b.Context())
}

func (b *bench) version(name string) *api.OpenStackConfigVersion {
	b.Helper()
	version := &api.OpenStackConfigVersion{}
	b.must(b.job.Cluster.Get(b.Context(), client.ObjectKey{Namespace: "cloud", Name: name}, version))
	return version
}

// environments are the names of those that Heat was given.
func (b *bench) environments() (names []string) {
	for i, name := range b.heat.request.EnvironmentFiles {
		names = append(names, strings.TrimPrefix(name, fmt.Sprintf("environment:///%d/", i)))
	}
	return names
}

// sent reports whether any file that Heat was given has this text.
func (b *bench) sent(text string) bool {
	return strings.Contains(fmt.Sprint(b.heat.request.Files), text)
}

// fails checks the failure of a run, and that it has left nothing behind.
func (b *bench) fails(reason string, final bool, words string) {
	b.Helper()
	err, failure := b.run(), &task.Failure{}
	if !errors.As(err, &failure) || failure.Reason != reason || failure.Final != final || !strings.Contains(failure.Message, words) {
		b.Errorf("got %#v, want %s (final: %t) with %q", err, reason, final, words)
	}
	var versions api.OpenStackConfigVersionList
	b.must(b.job.Cluster.List(b.Context(), &versions))
	b.same("branches and versions", fmt.Sprint(b.git.Git("branch"), len(versions.Items)), "0")
	b.same("the password shows", strings.Contains(b.log.String()+failure.Message, password), false)
}
