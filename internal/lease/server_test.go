package lease

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

// server stores one Lease as the API server would. It is its clients' transport
// and has no socket, so that a test can run whole lease durations on synctest's clock.
type server struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	// refusal, if set, answers every request.
	refusal *apierrors.StatusError
	// lostReply, if set, answers every write that is stored.
	lostReply *apierrors.StatusError
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	refusal := s.serve(r)
	var reply any = s.lease
	if refusal != nil {
		status := refusal.Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(status.Code))
		reply = status
	}
	err := json.NewEncoder(w).Encode(reply)
	return w.Result(), err
}

func (s *server) serve(r *http.Request) *apierrors.StatusError {
	leases := coordinationv1.Resource("leases")
	switch {
	case s.refusal != nil:
		return s.refusal
	case s.lease == nil && r.Method != http.MethodPost:
		return apierrors.NewNotFound(leases, Name)
	case s.lease != nil && r.Method == http.MethodPost:
		return apierrors.NewAlreadyExists(leases, Name)
	case r.Method == http.MethodGet:
		return nil
	}
	var sent coordinationv1.Lease
	if err := json.NewDecoder(r.Body).Decode(&sent); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if s.lease != nil && sent.ResourceVersion != s.lease.ResourceVersion {
		return apierrors.NewConflict(leases, Name, nil)
	}
	s.store(sent.Spec)
	return s.lostReply
}

func (s *server) store(spec coordinationv1.LeaseSpec) {
	s.version++
	s.lease = &coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: Name, ResourceVersion: strconv.Itoa(s.version)},
		Spec:       spec,
	}
}

func (s *server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// give hands the Lease to a holder that renewed it some time ago, and never will again.
func (s *server) give(holder string, ago time.Duration) {
	s.change(func() {
		s.store(coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: ptr.To(int32(duration.Seconds())),
			RenewTime: &metav1.MicroTime{Time: time.Now().Add(-ago)},
		})
	})
}

func (s *server) holder() (identity string) {
	s.change(func() { identity = ptr.Deref(s.lease.Spec.HolderIdentity, "") })
	return identity
}

func (s *server) config() *rest.Config {
	return &rest.Config{Host: "http://lease.invalid", Transport: s, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}
}

func (s *server) candidate(t *testing.T, role Role) *Candidate {
	t.Helper()
	c, err := NewCandidate(s.config(), role, clock.RealClock{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// skewed is a clock that runs ahead of everybody else's.
type skewed struct {
	clock.RealClock
	ahead time.Duration
}

func (c skewed) Now() time.Time { return time.Now().Add(c.ahead) }
