//go:build unix

package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
)

// fault is what becomes of a request.
type fault string

const (
	none        fault = ""
	conflict    fault = "409"
	throttled   fault = "429"
	serverError fault = "500"
	delayed     fault = "delayed"
	// The write is stored, and then the connection breaks, or the answer is 504.
	replyLost fault = "reply lost"
	timedOut  fault = "stored, and 504"
	// The write is answered, and its resource's watches say nothing for a while.
	watchLags fault = "watch lags"
)

func writeFaults() []fault {
	return []fault{conflict, throttled, serverError, delayed, replyLost, timedOut, watchLags}
}

func readFaults() []fault { return []fault{throttled, serverError, delayed} }

const (
	// One request in so many meets a fault. A process that starts reads so much that at the rate of writes it never would.
	writeOdds, readOdds = 5, 100
	longestDelay        = 600 * time.Millisecond
)

// ambush is shown writes before they are passed on, until it reports that it has sprung. The node is "" unless the write releases a pod.
type ambush func(node string) (sprung bool)

// proxy stands between the reconcilers and the API server, on loopback.
type proxy struct {
	server  *httptest.Server
	forward *httputil.ReverseProxy
	history *history
	// writing is held for reading by each write that is under way.
	writing sync.RWMutex
	// writes counts those that were passed on, but for the Lease's and the tenant's.
	writes atomic.Int64

	mu       sync.Mutex
	random   *rand.Rand
	storming bool
	// deck deals the write faults, so that each comes up before any is repeated.
	deck        []fault
	injected    map[fault]int
	silentUntil map[string]time.Time
	refuseUntil time.Time

	lurking  sync.Mutex
	ambushes []ambush
}

func newProxy(config *rest.Config, random *rand.Rand, h *history) (*proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	p := &proxy{forward: httputil.NewSingleHostReverseProxy(target), history: h, random: random, injected: map[fault]int{}, silentUntil: map[string]time.Time{}}
	// Each request keeps the credentials that it came with.
	if p.forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config)); err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p.forward.FlushInterval, p.forward.ErrorLog = -1, quiet
	p.forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

// redirect points a kubeconfig at the proxy.
func (p *proxy) redirect(kubeconfig string) error {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return err
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	cluster.Server, cluster.CertificateAuthority = p.server.URL, ""
	if cluster.CertificateAuthorityData, err = certutil.EncodeCertificates(p.server.Certificate()); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*config, kubeconfig)
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource, write := resourceOf(r.URL.Path), r.Method != http.MethodGet
	// The tenant's writes meet faults too, but the storm does not go by them.
	ours := resource != "leases" && !strings.Contains(r.URL.Path, tenantSuffix+"/")
	if write {
		p.writing.RLock()
		defer p.writing.RUnlock()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if ours {
			p.spring(releasedTo(body))
		}
	}

	f, delay := p.draw(write, resource)
	if f != none {
		p.history.note("FAULT %s: %s %s", f, r.Method, r.URL.Path)
	}
	switch f {
	case conflict:
		refuse(w, apierrors.NewConflict(schema.GroupResource{Resource: resource}, path.Base(r.URL.Path), errors.New("the object has been modified")))
		return
	case throttled:
		refuse(w, apierrors.NewTooManyRequests("too many requests", 0))
		return
	case serverError:
		refuse(w, apierrors.NewInternalError(errors.New("etcdserver: leader changed")))
		return
	case delayed:
		if !pause(r.Context(), delay) {
			return
		}
	}
	if !write {
		p.forward.ServeHTTP(laggingWriter{w, func() { pause(r.Context(), p.silence(resource, r)) }}, r)
		return
	}

	if ours {
		p.writes.Add(1)
	}
	// A write goes through although its sender has been killed, and drain waits for it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	switch r = r.WithContext(ctx); f {
	case replyLost:
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case timedOut:
		p.forward.ServeHTTP(httptest.NewRecorder(), r)
		refuse(w, apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0))
	default:
		p.forward.ServeHTTP(w, r)
	}
}

func (p *proxy) draw(write bool, resource string) (f fault, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.storming:
		return none, 0
	case write && resource != "leases" && time.Now().Before(p.refuseUntil):
		return serverError, 0
	case write && p.random.IntN(writeOdds) == 0:
		if len(p.deck) == 0 {
			p.deck = shuffled(p.random, writeFaults())
		}
		f, p.deck = p.deck[0], p.deck[1:]
	case !write && p.random.IntN(readOdds) == 0:
		f = pick(p.random, readFaults())
	default:
		return none, 0
	}
	p.injected[f]++
	delay = time.Duration(p.random.Int64N(int64(longestDelay)))
	// What loses a reply tends to hold up the watch as well, and only then is the sender left in the dark.
	if f == replyLost || f == timedOut || f == watchLags {
		p.silentUntil[resource] = time.Now().Add(delay)
	}
	return f, delay
}

// silence is how long the answer to a read is held back from now.
func (p *proxy) silence(resource string, r *http.Request) time.Duration {
	if !r.URL.Query().Has("watch") {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.silentUntil[resource])
}

func (p *proxy) setStorming(storming bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.storming = storming
}

// refuseWrites spares only the Lease, so that the reconciler stays in charge.
func (p *proxy) refuseWrites(duration time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuseUntil = time.Now().Add(duration)
}

func (p *proxy) refusing() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.refuseUntil)
}

func (p *proxy) counts() map[fault]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.injected)
}

// drain returns once the writes that are under way have been answered.
func (p *proxy) drain() {
	p.writing.Lock()
	defer p.writing.Unlock()
}

func (p *proxy) lay(a ambush) {
	p.lurking.Lock()
	defer p.lurking.Unlock()
	p.ambushes = append(p.ambushes, a)
}

func (p *proxy) unsprung() int {
	p.lurking.Lock()
	defer p.lurking.Unlock()
	return len(p.ambushes)
}

// spring lets a write set off one ambush at most.
func (p *proxy) spring(node string) {
	p.lurking.Lock()
	defer p.lurking.Unlock()
	for i, a := range p.ambushes {
		if a(node) {
			p.ambushes = append(p.ambushes[:i], p.ambushes[i+1:]...)
			return
		}
	}
}

// releasedTo returns the node that a patch promises to a pod, or "".
func releasedTo(patch []byte) string {
	var pod corev1.Pod
	if json.Unmarshal(patch, &pod) != nil {
		return ""
	}
	return promisedNode(&pod)
}

// resourceOf returns "" for a path that is no resource's.
func resourceOf(urlPath string) string {
	parts := strings.Split(strings.Replace(urlPath, "/api/", "/apis/core/", 1), "/")
	const groupVersion = 4
	if len(parts) <= groupVersion {
		return ""
	}
	if parts = parts[groupVersion:]; len(parts) > 2 && parts[0] == "namespaces" {
		return parts[2]
	}
	return parts[0]
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) //nolint:errchkjson // the client may be gone
}

type laggingWriter struct {
	http.ResponseWriter
	wait func()
}

func (w laggingWriter) Write(data []byte) (int, error) {
	w.wait()
	return w.ResponseWriter.Write(data)
}

func (w laggingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// pause reports whether ctx has outlasted it.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func shuffled[T any](random *rand.Rand, items []T) []T {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
