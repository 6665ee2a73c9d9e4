package nodetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// NewCertificate makes one for some names or addresses. Without a signer it signs itself, and can sign others.
func NewCertificate(t testing.TB, signer *tls.Certificate, names ...string) tls.Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true, IsCA: signer == nil,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	template.Subject.CommonName = rand.Text()
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// PEM is a certificate without its key.
func PEM(c tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))
}

// Kubelet serves /pods and /configz over TLS, on loopback, until the test ends.
type Kubelet struct {
	server *httptest.Server

	mu       sync.Mutex
	pods     []json.RawMessage
	config   string
	gate     func(http.ResponseWriter, *http.Request) bool
	requests int
}

// NewKubelet starts one that has no pods, and the default configuration.
func NewKubelet(t testing.TB, certificate tls.Certificate) *Kubelet {
	k := &Kubelet{config: "{}"}
	k.server = httptest.NewUnstartedServer(http.HandlerFunc(k.serve))
	k.server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	k.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	k.server.StartTLS()
	t.Cleanup(k.server.Close)
	return k
}

// Describe gives a Node the kubelet's address and port.
func (k *Kubelet) Describe(node *corev1.Node) {
	address := k.server.Listener.Addr().(*net.TCPAddr) //nolint:forcetypeassert // it listens on TCP
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address.IP.String()}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(address.Port)
}

// SetPods replaces the pods.
func (k *Kubelet) SetPods(pods ...*corev1.Pod) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods = nil
	for _, pod := range pods {
		text, _ := json.Marshal(pod) //nolint:errchkjson // a pod
		k.pods = append(k.pods, text)
	}
}

// SetConfig takes the JSON of a KubeletConfiguration.
func (k *Kubelet) SetConfig(config string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.config = config
}

// SetGate has each request pass through a function first, which returns false if it has answered. Nil lets all pass.
func (k *Kubelet) SetGate(gate func(http.ResponseWriter, *http.Request) bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.gate = gate
}

// Requests counts those that came through the handshake.
func (k *Kubelet) Requests() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.requests
}

func (k *Kubelet) serve(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	k.requests++
	gate, config, pods := k.gate, k.config, k.pods
	k.mu.Unlock()
	switch {
	case gate != nil && !gate(w, r):
	case r.URL.Path == "/configz":
		_, _ = io.WriteString(w, `{"kubeletconfig":`+config+`}`)
	case r.URL.Path == "/pods/":
		// Like the real one, it gives them in no order, and null for none.
		var items []string
		for _, i := range mathrand.Perm(len(pods)) {
			items = append(items, string(pods[i]))
		}
		list := "null"
		if len(items) > 0 {
			list = "[" + strings.Join(items, ",") + "]"
		}
		_, _ = io.WriteString(w, `{"kind":"PodList","apiVersion":"v1","metadata":{},"items":`+list+"}\n")
	default:
		http.NotFound(w, r)
	}
}
