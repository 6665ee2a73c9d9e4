package cmi

import (
	"encoding/hex"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kubectl-grove/grove/plugins/storage/cmi/cmiv1"
)

// The bytes in this file are worked out from the contract's field numbers, and owe nothing to the generated code.
const (
	infoMethod         = "/cmi.v1.Identity/GetProvisionerInfo"
	capabilitiesMethod = "/cmi.v1.Identity/GetProviderCapabilities"
	createMethod       = "/cmi.v1.LabelService/CreateLabel"
	deleteMethod       = "/cmi.v1.LabelService/DeleteLabel"
	// hang, as a reply, is none.
	hang = "hang"
)

// hexCodec shows messages as they are on the wire.
type hexCodec struct{}

func (hexCodec) Name() string { return "proto" }

func (hexCodec) Marshal(v any) ([]byte, error) {
	text, _ := v.(string)
	return hex.DecodeString(strings.ReplaceAll(text, " ", ""))
}

func (hexCodec) Unmarshal(data []byte, v any) error {
	text, _ := v.(*string)
	*text = hex.EncodeToString(data)
	return nil
}

func socketPath(t *testing.T) string {
	t.Helper()
	// t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "cmi")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "a %41?#.sock")
}

func open(t *testing.T, socket string, timeout time.Duration) *Client {
	t.Helper()
	c, err := Open(Config{Socket: socket, Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// serve answers each method with fixed bytes, and reports each request as its method and bytes.
func serve(t *testing.T, replies map[string]string) (socket string, requests chan string) {
	t.Helper()
	socket, requests = socketPath(t), make(chan string, 10)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.ForceServerCodec(hexCodec{}), grpc.WaitForHandlers(true), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request string
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		method, _ := grpc.MethodFromServerStream(stream)
		requests <- method + " " + request
		if _, err := strconv.ParseUint(strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "xuanwu-chain-requestid"), ","), 10, 64); err != nil {
			t.Errorf("%s has no request id: %v", method, err)
		}
		if _, ok := stream.Context().Deadline(); !ok {
			t.Errorf("%s has no deadline", method)
		}
		if replies[method] == hang {
			<-stream.Context().Done()
			return stream.Context().Err()
		}
		return stream.SendMsg(replies[method])
	}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return socket, requests
}

func TestRequestsOnTheWire(t *testing.T) {
	socket, requests := serve(t, map[string]string{infoMethod: "0a01 70", capabilitiesMethod: "0a00 0a020801"})
	c := open(t, socket, time.Minute)
	pod, volume := Label{Volume: "b.v", Kind: "Pod", Namespace: "n", Name: "w"}, Label{Volume: "b.v", Kind: "PersistentVolume", Name: "pv"}
	if err := errors.Join(c.Verify(t.Context(), "p"), c.Create(t.Context(), volume, "k"), c.Create(t.Context(), pod, "k"), c.Delete(t.Context(), pod)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		infoMethod + " ",
		capabilitiesMethod + " ",
		createMethod + " 0a03622e76" + "12027076" + "1a1050657273697374656e74566f6c756d65" + "2a016b",
		createMethod + " 0a03622e76" + "120177" + "1a03506f64" + "22016e" + "2a016b",
		deleteMethod + " 0a03622e76" + "120177" + "1a03506f64" + "22016e",
	} {
		if got := <-requests; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyAnExplicitFalseIsAFailure(t *testing.T) {
	for reply, want := range map[string]error{"": nil, "0a020801": nil, "0a00": errDeclined, "1001": nil} {
		socket, _ := serve(t, map[string]string{createMethod: reply, deleteMethod: reply})
		c := open(t, socket, time.Minute)
		for _, err := range []error{c.Create(t.Context(), Label{}, ""), c.Delete(t.Context(), Label{})} {
			if !errors.Is(err, want) {
				t.Errorf("reply %q: got %v, want %v", reply, err, want)
			}
		}
	}
}

func TestVerify(t *testing.T) {
	for name, tc := range map[string]struct {
		info, capabilities string
		want               error
	}{
		"labels alone, as an empty message": {"0a0170", "0a00", nil},
		"labels after an unknown service":   {"0a0170", "0a020807 0a00", nil},
		"collecting alone":                  {"0a0170", "0a020801", ErrMismatch},
		"no capability":                     {"0a0170", "", ErrMismatch},
		"another name":                      {"0a0171", "0a00", ErrMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			socket, _ := serve(t, map[string]string{infoMethod: tc.info, capabilitiesMethod: tc.capabilities})
			if err := open(t, socket, time.Minute).Verify(t.Context(), "p"); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestACallEndsWithoutAnAnswer(t *testing.T) {
	socket, _ := serve(t, map[string]string{createMethod: hang})
	if err := open(t, socket, 50*time.Millisecond).Create(t.Context(), Label{}, ""); CodeOf(err) != codes.DeadlineExceeded || !strings.Contains(err.Error(), "within 50ms") {
		t.Errorf("a provider that hangs: got %v", err)
	}
	if err := open(t, socketPath(t), time.Hour).Delete(t.Context(), Label{}); CodeOf(err) != codes.Unavailable {
		t.Errorf("no provider: got %v", err)
	}
}

// The client sends none of these, but a provider that is built from our .proto would.
func TestTheRestOfTheContract(t *testing.T) {
	for want, message := range map[string]proto.Message{
		"0a020801":                            &cmiv1.ProbeResponse{Ready: wrapperspb.Bool(true)},
		"32060a016b120176":                    &cmiv1.CreateLabelRequest{Parameters: map[string]string{"k": "v"}},
		"0a01621201631a016d" + "220131220132": &cmiv1.CollectRequest{BackendName: "b", CollectType: "c", MetricsType: "m", Indicators: []string{"1", "2"}},
		"0a01621201631a016d" + "220832060a016b120176": &cmiv1.CollectResponse{
			BackendName: "b", CollectType: "c", MetricsType: "m", Details: []*cmiv1.CollectDetail{{Data: map[string]string{"k": "v"}}},
		},
	} {
		if got, err := proto.Marshal(message); err != nil || hex.EncodeToString(got) != want {
			t.Errorf("%T: got %x (%v), want %s", message, got, err, want)
		}
	}
	got := []string{cmiv1.Identity_Probe_FullMethodName, cmiv1.Collector_Collect_FullMethodName}
	if diff := cmp.Diff([]string{"/cmi.v1.Identity/Probe", "/cmi.v1.Collector/Collect"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSocketPath(t *testing.T) {
	for address, want := range map[string]string{
		"/cmi/cmi.sock": "/cmi/cmi.sock", "unix:///cmi//cmi.sock": "/cmi/cmi.sock",
		"cmi.sock": "", "unix://cmi.sock": "", "provider.example:9000": "", "dns:///provider.example": "", "/cmi/": "", "/a\x00": "", "/" + strings.Repeat("a", 107): "",
	} {
		if got, err := SocketPath(address); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q (%v), want %q", address, got, err, want)
		}
	}
}
