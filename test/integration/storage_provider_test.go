package integration

import (
	"context"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubectl-grove/grove/plugins/storage/cmi/cmiv1"
)

const (
	storageProvisioner = "cmi.example"
	storageClusterName = "east"
)

// storageFault stands in for one label call, which reads like "create a.1 Pod ns/name". It may apply the call, or not.
type storageFault func(ctx context.Context, call string, apply func()) error

// storageArray is a label provider on a Unix socket, and the array behind it, which outlives its restarts.
type storageArray struct {
	cmiv1.UnimplementedIdentityServer
	cmiv1.UnimplementedLabelServiceServer
	w        *world
	socket   string
	server   *grpc.Server
	listener net.Listener

	mu sync.Mutex
	// labels holds each label by what identifies it: a volume has one label of its own, whatever its name.
	labels map[string]string
	log    []string
	fault  storageFault
}

func newStorageArray(w *world) *storageArray {
	w.Helper()
	// TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "cmi")
	w.must(err)
	a := &storageArray{w: w, socket: filepath.Join(dir, "cmi.sock"), labels: map[string]string{}}
	w.Cleanup(func() {
		a.stop()
		w.must(os.RemoveAll(dir))
	})
	a.start()
	return a
}

func (a *storageArray) start() {
	if a.server != nil {
		return
	}
	listener, err := net.Listen("unix", a.socket)
	a.w.must(err)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	cmiv1.RegisterIdentityServer(server, a)
	cmiv1.RegisterLabelServiceServer(server, a)
	go func() { _ = server.Serve(listener) }()
	a.server, a.listener = server, listener
}

// stop cuts the calls that are under way.
func (a *storageArray) stop() {
	if a.server != nil {
		a.server.Stop()
		a.server = nil
		// The server has not closed it if it had yet to start serving.
		_ = a.listener.Close()
	}
}

func (a *storageArray) inject(fault storageFault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fault = fault
}

// storageFailOn is a fault for the calls that hold some words.
func storageFailOn(words string, code codes.Code) storageFault {
	return func(_ context.Context, call string, apply func()) error {
		if strings.Contains(call, words) {
			return status.Error(code, "the array says no")
		}
		apply()
		return nil
	}
}

// storageApplyAndHang never tells that the call worked.
func storageApplyAndHang(ctx context.Context, _ string, apply func()) error {
	apply()
	<-ctx.Done()
	return ctx.Err()
}

func (a *storageArray) note(call string) storageFault {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.log = append(a.log, call)
	return a.fault
}

// calls lists those that hold some words.
func (a *storageArray) calls(words string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.log), func(call string) bool { return !strings.Contains(call, words) })
}

func (a *storageArray) held() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Values(a.labels))
}

func (a *storageArray) GetProvisionerInfo(context.Context, *cmiv1.GetProviderInfoRequest) (*cmiv1.GetProviderInfoResponse, error) {
	a.note("info")
	return &cmiv1.GetProviderInfoResponse{Provider: storageProvisioner}, nil
}

func (a *storageArray) GetProviderCapabilities(context.Context, *cmiv1.GetProviderCapabilitiesRequest) (*cmiv1.GetProviderCapabilitiesResponse, error) {
	a.note("capabilities")
	return &cmiv1.GetProviderCapabilitiesResponse{Capabilities: []*cmiv1.ProviderCapability{{}}}, nil
}

func (a *storageArray) CreateLabel(ctx context.Context, r *cmiv1.CreateLabelRequest) (*cmiv1.CreateLabelResponse, error) {
	if r.GetClusterName() != storageClusterName {
		return nil, status.Error(codes.Unknown, "illegalArgumentError: cluster_name")
	}
	return &cmiv1.CreateLabelResponse{}, a.change(ctx, "create", r.GetVolumeId(), r.GetKind(), r.GetNamespace(), r.GetLabelName())
}

func (a *storageArray) DeleteLabel(ctx context.Context, r *cmiv1.DeleteLabelRequest) (*cmiv1.DeleteLabelResponse, error) {
	return &cmiv1.DeleteLabelResponse{}, a.change(ctx, "delete", r.GetVolumeId(), r.GetKind(), r.GetNamespace(), r.GetLabelName())
}

func (a *storageArray) change(ctx context.Context, verb, volume, kind, namespace, name string) error {
	label := volume + " " + kind + " " + strings.TrimPrefix(namespace+"/"+name, "/")
	key := label
	if kind == "PersistentVolume" {
		key = volume
	}
	apply := func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		switch {
		case ctx.Err() != nil:
			// A provider must not act on a call that its caller has given up.
		case verb == "create":
			a.labels[key] = label
		default:
			delete(a.labels, key)
		}
	}
	if fault := a.note(verb + " " + label); fault != nil {
		return fault(ctx, verb+" "+label, apply)
	}
	apply()
	return nil
}
