package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
)

// loggingJob is a kind with one job, which the server below stores as a ConfigMap.
type loggingJob struct {
	job.Kind
	job.Gangs
	job *view.Job
}

func (k loggingJob) Info() workload.Kind {
	return workload.Kind{GroupVersionKind: k.job.Object.GetObjectKind().GroupVersionKind(), Names: []string{"configmap"}}
}

func (k loggingJob) View(context.Context, client.Reader, job.Query, time.Time) ([]*view.Job, error) {
	return []*view.Job{k.job}, nil
}

func (loggingJob) Recorded(context.Context, client.Reader, string, []*view.Job) error { return nil }

func serveLoggingJob(t *testing.T) (kubeconfig string) {
	const pod = `{"metadata": {"namespace": "team", "name": "%s-x", "uid": "%[1]s",
		"labels": {"role": "%[1]s", "app.kubernetes.io/managed-by": "grove-operator", "app.kubernetes.io/part-of": "llm"}},
		"spec": {"hostname": "%[1]s-0", "containers": [{"name": "main"}]},
		"status": {"containerStatuses": [{"name": "main", "state": {"running": {}}}]}}`
	answers := map[string]string{
		"/version": `{"gitVersion": "v1.37.0"}`,
		"/api":     `{"kind": "APIVersions", "versions": ["v1"]}`,
		"/apis":    `{"kind": "APIGroupList"}`,
		"/api/v1":  `{"kind": "APIResourceList", "groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`,

		"/api/v1/namespaces/team/configmaps/llm":    `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": {"name": "llm", "uid": "second"}}`,
		"/api/v1/namespaces/team/pods":              `{"items": [` + fmt.Sprintf(pod, "worker") + "," + fmt.Sprintf(pod, "leader") + `]}`,
		"/api/v1/namespaces/team/pods/leader-x/log": "2026-01-02T03:04:05Z leading\n",
		"/api/v1/namespaces/team/pods/worker-x/log": "2026-01-02T03:04:05Z working\t\x1b[2J\xff\n",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const selector = "app.kubernetes.io/managed-by=grove-operator,app.kubernetes.io/part-of=llm"
		if got := r.FormValue("labelSelector"); strings.HasSuffix(r.URL.Path, "/pods") && got != selector {
			t.Errorf("pods were selected by %q", got)
		}
		w.Header().Set("Content-Type", "application/json")
		if r.FormValue("watch") == "true" {
			<-r.Context().Done()
			return
		}
		fmt.Fprint(w, answers[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c, namespace: team}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

func TestJobLogs(t *testing.T) {
	tests := map[string]struct{ flags, want, err string }{
		"all pods":                  {want: "[leader-0] leading\n[worker-0] working\t\\x1b[2J\uFFFD\n"},
		"one role":                  {flags: "--role leader --prefix=false --timestamps", want: "2026-01-02T03:04:05Z leading\n"},
		"until the job is replaced": {flags: "--role leader -f", want: "[leader-0] leading\n"},
		"an unknown role":           {flags: "--role wroker", err: `job llm has no role "wroker"; choose among leader, worker`},
		"too many streams":          {flags: "-f --max-log-requests 1", err: "--max-log-requests=2"},
		"no streams":                {flags: "-f --max-log-requests 0", err: "give 1 or more"},
		"one container and all":     {flags: "-c main --all-containers", err: "give one"},
		"following a previous run":  {flags: "-p -f", err: "nothing to follow"},
		"a negative tail":           {flags: "--tail -2", err: "or -1 for all"},
		"a negative age":            {flags: "--since -1m", err: "give a positive duration"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			kind := loggingJob{job: &view.Job{
				Object: &corev1.ConfigMap{
					TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
					ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "llm", UID: "first"},
				},
				Namespace: "team", Name: "llm", Roles: []view.Role{{Name: "leader"}, {Name: "worker"}},
				RoleOf: func(pod *corev1.Pod) string { return pod.Labels["role"] },
			}}
			streams, _, out, _ := genericiooptions.NewTestIOStreams()
			a := &app{
				Deps:       Deps{IOStreams: streams, Clock: clock.RealClock{}, Jobs: job.Catalog{Kinds: []job.Kind{kind}, Gangs: kind, Clock: clock.RealClock{}}},
				kubeconfig: genericclioptions.NewConfigFlags(false),
			}
			*a.kubeconfig.KubeConfig = serveLoggingJob(t)
			cmd := a.jobLogs()
			cmd.SilenceUsage, cmd.SilenceErrors = true, true
			cmd.SetArgs(strings.Fields("llm " + tc.flags))
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()

			err := cmd.ExecuteContext(ctx)
			if ctx.Err() != nil {
				t.Fatal("the command did not end by itself")
			}
			if (err == nil) != (tc.err == "") || !strings.Contains(fmt.Sprint(err), tc.err) {
				t.Errorf("got the error %v, want %q", err, tc.err)
			}
			if out.String() != tc.want {
				t.Errorf("got %q, want %q", out, tc.want)
			}
		})
	}
}
