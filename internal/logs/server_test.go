package logs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/internal/logs"
)

// entry is a line as a node stores it. Its text holds the newline, if it has one.
type entry struct {
	at   time.Time
	text string
}

// server plays the API server and the kubelets behind it.
type server struct {
	mu sync.Mutex
	// changed is closed and replaced after each change.
	changed chan struct{}
	pods    []*corev1.Pod
	events  []metav1.WatchEvent
	// runs holds the log of each run, by "pod/container".
	runs map[string][][]entry
	now  time.Time
	// refusals maps a pod's name, or "watch", to the answer that it gets.
	refusals map[string]*metav1.Status
	// epoch rises to break all open streams.
	epoch    int
	requests map[string][]url.Values
}

func newServer(t *testing.T) (*server, *logs.Reader) {
	s := &server{
		changed: make(chan struct{}), now: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		runs: map[string][][]entry{}, refusals: map[string]*metav1.Status{}, requests: map[string][]url.Values{},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/namespaces/team/pods", s.servePods)
	mux.HandleFunc("/api/v1/namespaces/team/pods/{name}/log", s.serveLog)
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	return s, &logs.Reader{
		Options: logs.Options{Tail: -1, Prefix: true, MaxStreams: 20},
		Pods:    corev1client.NewForConfigOrDie(&rest.Config{Host: listener.URL, QPS: -1}).Pods("team"),
		Out:     &buffer{}, Notes: &buffer{}, Why: "job why", Clock: clock.RealClock{}, Pause: 10 * time.Millisecond,
		Safe: strings.NewReplacer("\x1b", "ESC", "\t", " ").Replace,
		Some: func(names []string) string { return strings.Join(names, ", ") },
	}
}

func (s *server) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *server) publish(kind watch.EventType, pod *corev1.Pod) {
	s.events = append(s.events, metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: pod.DeepCopy()}})
}

func (s *server) find(name string) *corev1.Pod {
	if i := slices.IndexFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return s.pods[i]
	}
	return nil
}

func (s *server) add(pod *corev1.Pod) {
	s.change(func() { s.pods = append(s.pods, pod); s.publish(watch.Added, pod) })
}

func (s *server) edit(name string, edit func(*corev1.Pod)) {
	s.change(func() { edit(s.find(name)); s.publish(watch.Modified, s.find(name)) })
}

func (s *server) remove(name string) {
	s.change(func() {
		s.publish(watch.Deleted, s.find(name))
		s.pods = slices.DeleteFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Name == name })
	})
}

// start begins a new run of a container.
func (s *server) start(name, container string) {
	s.edit(name, func(pod *corev1.Pod) {
		key := name + "/" + container
		status := corev1.ContainerStatus{Name: container, RestartCount: int32(len(s.runs[key]))}
		status.State.Running = &corev1.ContainerStateRunning{}
		if status.RestartCount > 0 {
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{}
		}
		others := slices.DeleteFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == container })
		pod.Status.ContainerStatuses, s.runs[key] = slices.Concat(others, []corev1.ContainerStatus{status}), append(s.runs[key], nil)
	})
}

func (s *server) stop(name string) {
	s.edit(name, func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	})
}

// write logs texts that all have the same time, within the same second as those before.
func (s *server) write(key string, texts ...string) {
	s.change(func() {
		s.now = s.now.Add(time.Microsecond)
		last := &s.runs[key][len(s.runs[key])-1]
		for _, text := range texts {
			*last = append(*last, entry{s.now, text})
		}
	})
}

// running adds a pod whose one container has logged the texts, one after the other.
func (s *server) running(name string, texts ...string) {
	s.add(newPod(name, "main"))
	s.start(name, "main")
	for _, text := range texts {
		s.write(name+"/main", text)
	}
}

// refuse also breaks all streams. Code 0 ends the refusal.
func (s *server) refuse(name string, code int32, message string) {
	s.change(func() {
		delete(s.refusals, name)
		if code != 0 {
			s.epoch++
			s.refusals[name] = &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: code, Message: message}
		}
	})
}

func (s *server) breakStreams() { s.change(func() { s.epoch++ }) }

func (s *server) asked(name string) []url.Values {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests[name])
}

// admit records a request, and answers it if it is refused.
func (s *server) admit(w http.ResponseWriter, r *http.Request, name string) (epoch int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[name] = append(s.requests[name], r.URL.Query())
	w.Header().Set("Content-Type", "application/json")
	if refusal := s.refusals[name]; refusal != nil {
		w.WriteHeader(int(refusal.Code))
		_, _ = io.WriteString(w, encode(refusal))
		return 0, false
	}
	return s.epoch, true
}

// stream sends what next returns after each change, until that says it is done.
func (s *server) stream(ctx context.Context, w http.ResponseWriter, epoch int, next func() (text string, done bool)) {
	for done := false; !done; {
		s.mu.Lock()
		if s.epoch != epoch {
			s.mu.Unlock()
			panic(http.ErrAbortHandler)
		}
		var text string
		text, done = next()
		changed := s.changed
		s.mu.Unlock()
		_, _ = io.WriteString(w, text)
		_ = http.NewResponseController(w).Flush()
		if !done {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (s *server) servePods(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("watch") != "true" {
		s.mu.Lock()
		defer s.mu.Unlock()
		list := corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.events))}}
		for _, pod := range s.pods {
			list.Items = append(list.Items, *pod)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, encode(list))
		return
	}
	if epoch, ok := s.admit(w, r, "watch"); ok {
		sent, _ := strconv.Atoi(r.FormValue("resourceVersion"))
		s.stream(r.Context(), w, epoch, func() (text string, done bool) {
			for ; sent < len(s.events); sent++ {
				text += encode(s.events[sent])
			}
			return text, false
		})
	}
}

func (s *server) serveLog(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	epoch, ok := s.admit(w, r, name)
	if !ok {
		return
	}
	key := name + "/" + r.FormValue("container")
	since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime"))
	number, sent := -1, 0
	s.stream(r.Context(), w, epoch, func() (string, bool) {
		if number < 0 {
			if number = len(s.runs[key]) - 1; r.FormValue("previous") == "true" {
				number--
			}
			if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
				sent = max(len(s.runs[key][number])-tail, 0)
			}
		}
		var text strings.Builder
		for log := s.runs[key][number]; sent < len(log); sent++ {
			if log[sent].at.Before(since) {
				continue
			}
			if r.FormValue("timestamps") == "true" && (sent == 0 || strings.HasSuffix(log[sent-1].text, "\n")) {
				text.WriteString(log[sent].at.Format(time.RFC3339Nano) + " ")
			}
			text.WriteString(log[sent].text)
		}
		pod := s.find(name)
		ended := pod == nil || number < len(s.runs[key])-1 || pod.Status.ContainerStatuses[0].State.Running == nil
		return text.String(), ended || r.FormValue("follow") != "true"
	})
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data) + "\n"
}

// buffer can be read while it is written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func written(w io.Writer) string { return fmt.Sprint(w) }
