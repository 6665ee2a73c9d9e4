//go:build unix

package faults

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/test/harness"
)

// The two binaries that reconcile.
const (
	agent  = "agent"
	plugin = "kubectl-grove"
)

// reconciler keeps one process going: the agent, as its Deployment would, or one command of the plugin after another.
type reconciler struct {
	binaries    harness.Binaries
	kubeconfigs map[string]string
	namespace   string
	client      client.Client
	proxy       *proxy
	history     *history

	mu      sync.Mutex
	binary  string
	process *harness.Process
	killed  bool
	// keepLease leaves the Lease of the process that was killed to run out.
	keepLease bool
	log       strings.Builder
}

func (r *reconciler) run(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		process, err := r.start(ctx, turn)
		if err != nil {
			if ctx.Err() == nil {
				r.history.fail(err)
			}
			return
		}
		exit := process.Wait()
		r.proxy.drain()

		r.mu.Lock()
		binary, killed, keepLease := r.binary, r.killed || ctx.Err() != nil, r.keepLease
		r.process, r.killed, r.keepLease = nil, false, false
		fmt.Fprintf(&r.log, "=== %s, until %s: %v\n%s", process.Cmd.Args[1:], time.Now().UTC().Format(time.TimeOnly), exit, process.Output())
		r.mu.Unlock()

		r.history.note("%s ended: %v", process.Cmd.Args[1:], exit)
		r.history.fail(crashed(process.Output()))
		if !killed {
			r.history.fail(r.judgeExit(ctx, binary, process))
			pause(ctx, 300*time.Millisecond)
		}
		if !keepLease {
			r.freeLease(context.WithoutCancel(ctx))
		}
	}
}

func (r *reconciler) start(ctx context.Context, turn int) (process *harness.Process, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	args := []string{"run", "--metrics-address=0", "--health-address=0"}
	if r.binary == plugin {
		args = []string{"reconcile", "-n", r.namespace}
		// A wait makes many passes over one cache.
		if turn%3 == 2 {
			args = append(args, "--wait", "--timeout=3s")
		}
	}
	r.process, err = harness.Start(r.binaries.Command(ctx, r.kubeconfigs[r.binary], r.binary, args...))
	return r.process, err
}

// kill reports whether there was a process. The next one is of the given binary.
func (r *reconciler) kill(next string, keepLease bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.process == nil || r.killed || r.process.Exited() {
		return false
	}
	r.history.note("FAULT kill %s", r.binary)
	r.binary, r.killed, r.keepLease = next, true, keepLease
	r.process.Kill()
	return true
}

// freeLease spares the wait for a dead process's Lease to run out. If it fails, that is what happens.
func (r *reconciler) freeLease(ctx context.Context) {
	held := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: lease.Name}}
	_ = r.client.Patch(ctx, held, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":""}}`)))
}

// crashed finds a report of the race detector, or a panic.
func crashed(output string) error {
	for _, sign := range []string{"WARNING: DATA RACE", "panic: ", "fatal error: ", "bug in the "} {
		if at := strings.Index(output, sign); at >= 0 {
			return fmt.Errorf("a reconciler wrote: %.6000s", output[at:])
		}
	}
	return nil
}

// judgeExit is for a process that has ended by itself.
func (r *reconciler) judgeExit(ctx context.Context, binary string, process *harness.Process) error {
	if binary == agent {
		return gaveUp(process.Output())
	}
	// The history may be a moment behind.
	var pods corev1.PodList
	var gangs gangapi.PodGangList
	here := client.InNamespace(r.namespace)
	if slices.Contains(process.Cmd.Args, "--wait") || r.client.List(ctx, &pods, here) != nil || r.client.List(ctx, &gangs, here) != nil {
		return nil //nolint:nilerr // without an API server, nothing can be said
	}
	now := objects{}
	for _, obj := range slices.Concat(kube.Objects(pods.Items), kube.Objects(gangs.Items)) {
		now[string(obj.GetUID())] = obj
	}
	return abandoned(process.Output(), now)
}

// excused is for the exits that an API server causes which has yet to read its roles
// and CRDs. A right or a kind that is really missing keeps the jobs from converging.
func excused(output string) bool {
	return strings.Contains(output, `" cannot `) || strings.Contains(output, kube.ErrNotInstalled.Error())
}

func lastWords(output string) string { return output[max(len(output)-500, 0):] }

// gaveUp: only an agent's first requests may end it.
func gaveUp(output string) error {
	if strings.Contains(output, "waiting for the Lease") && !excused(lastWords(output)) {
		return fmt.Errorf("the agent gave up: %s", lastWords(output))
	}
	return nil
}

// abandoned: the plugin stays until a pod that it has released is bound or taken back, unless it may not.
func abandoned(output string, now objects) error {
	if strings.Contains(output, lease.ErrLost.Error()) || excused(output) {
		return nil
	}
	for _, gang := range all[*gangapi.PodGang](now) {
		for _, pod := range filter(now.members(gang.Spec.PodGroups...), awaitsPromise) {
			if regexp.MustCompile(`(?m)^pod/` + pod.Name + ` released`).MatchString(output) {
				return fmt.Errorf("the plugin exited while %s, which it had released, had no node: %s", pod.Name, lastWords(output))
			}
		}
	}
	return nil
}
