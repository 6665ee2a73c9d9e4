package integration

import (
	"context"
	"errors"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques"
	"github.com/kubectl-grove/grove/plugins/gang"
)

// getRecorder notes the names of what is read singly.
type getRecorder struct {
	client.Reader
	names []string
}

func (r *getRecorder) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	r.names = append(r.names, key.Name)
	return r.Reader.Get(ctx, key, obj, opts...)
}

func TestTheSurveyGetsOurCRDsSinglyOnlyIfItMayNotListThem(t *testing.T) {
	w := onDemand(t)
	plugins := []engine.Plugin{cliques.Plugin(), gang.Plugin()}
	survey := func(reader client.Reader) error {
		s, err := install.SurveyCRDs(w.Context(), reader, plugins)
		return errors.Join(err, want("usable plugins", len(s.Usable), 2), same("missing CRDs", s.Missing, nil), want("CRDs that name a release", len(s.Releases), 4))
	}
	admin := &getRecorder{Reader: w.Client}
	w.must(survey(admin))
	w.must(same("CRDs read singly", admin.names, []string{kube.KueueCRD}))

	// The role, its binding and the user all have the namespace's name.
	w.succeeded(w.kubectl("", "create", "clusterrole", w.ns, "--verb=get", "--resource=customresourcedefinitions"))
	w.succeeded(w.kubectl("", "create", "clusterrolebinding", w.ns, "--clusterrole="+w.ns, "--user="+w.ns))
	defer w.kubectl("", "delete", "clusterrolebinding,clusterrole", w.ns)
	config := rest.CopyConfig(w.Config)
	config.Impersonate.UserName = w.ns
	user, err := client.New(config, client.Options{Scheme: w.Client.Scheme()})
	w.must(err)
	w.eventually("the user has surveyed the CRDs", func() error { return survey(user) })
}
