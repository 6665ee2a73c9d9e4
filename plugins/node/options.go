package node

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
)

const (
	optionSelector    = "node.selector"
	optionAccess      = "node.kubelet-access"
	optionAddressType = "node.kubelet-address-type"
	optionAuthority   = "node.kubelet-ca"
	optionVerify      = "node.kubelet-verify"
	optionDir         = "node.kubelet-dir"

	accessAuto, accessNarrow, accessProxy = "auto", "narrow", "proxy"

	// narrowSince is the first kubelet to honour nodes/pods and nodes/configz by default.
	narrowSince = "1.33"
	// maxAuthority keeps the option well within what one argument of a process may hold.
	maxAuthority = 64 << 10
)

// What the DaemonSet and agent node agree on.
const (
	EnvNodeName  = "NODE_NAME"
	HostRoot     = "/host"
	KubeletDir   = "/var/lib/kubelet"
	NoKubeletDir = "none"
)

func options() []engine.Option {
	return []engine.Option{
		{Name: optionSelector, Help: "the labels of the nodes to report on, as KEY=VALUE,...; by default every Linux node", Check: func(value string) error {
			_, err := nodeSelector(value)
			return err
		}},
		{
			Name: optionAccess, Default: accessAuto, Check: oneOf(accessAuto, accessNarrow, accessProxy),
			Help: "narrow grants nodes/pods and nodes/configz; proxy grants nodes/proxy; auto is narrow unless a kubelet is older than " + narrowSince,
		},
		{Name: optionAddressType, Default: string(corev1.NodeInternalIP), Help: "which of a Node's addresses its kubelet has", Check: CheckAddressType},
		{Name: optionAuthority, Help: "the PEM of the authority that signs kubelets' certificates, if that is not the cluster's", Check: func(value string) error {
			_, err := certificates(value)
			return err
		}},
		{Name: optionVerify, Default: "true", Help: "false accepts any certificate from a kubelet", Check: oneOf("true", "false")},
		{Name: optionDir, Default: KubeletDir, Help: "the kubelets' --root-dir; with " + NoKubeletDir + " the agent is not root, and reports no pinned CPUs", Check: checkDir},
	}
}

func oneOf(values ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(values, value) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(values, ", "))
		}
		return nil
	}
}

// CheckAddressType refuses what is no type of a Node's address.
func CheckAddressType(value string) error {
	return oneOf("InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname")(value)
}

func checkDir(value string) error {
	if value != NoKubeletDir && (!path.IsAbs(value) || path.Clean(value) == "/" || strings.Contains(value, "..")) {
		return fmt.Errorf("%q is neither %s nor an absolute path such as %s", value, NoKubeletDir, KubeletDir)
	}
	return nil
}

func nodeSelector(value string) (labels.Set, error) {
	selector, err := labels.ConvertSelectorToLabelsMap(value)
	if err != nil {
		return nil, fmt.Errorf("give labels as KEY=VALUE,...: %w", err)
	}
	selector[corev1.LabelOSStable] = "linux"
	return selector, nil
}

// certificates returns only the certificates of a PEM text, however that was saved.
func certificates(text string) (string, error) {
	// PEM is ASCII, so this undoes a byte order mark and UTF-16 alike.
	rest := slices.DeleteFunc([]byte(text), func(b byte) bool { return b == 0 || b > 0x7f })
	var clean []byte
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return "", fmt.Errorf("it holds a %q, which everyone who may read the DaemonSet would see; give certificates alone", block.Type)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("a certificate is damaged: %w", err)
		}
		clean = append(clean, pem.EncodeToMemory(block)...)
	}
	switch {
	case len(clean) == 0:
		return "", errors.New("it holds no PEM certificate; give a file with --set-file")
	case len(clean) > maxAuthority:
		return "", fmt.Errorf("its certificates exceed %d KiB; give only the kubelets' authority", maxAuthority>>10)
	}
	return string(clean), nil
}

// adapt settles the access to kubelets by the oldest that the agent will meet.
func adapt(ctx context.Context, reader client.Reader, in engine.Installation) (values map[string]string, warnings []string, err error) {
	if in.Agent == nil {
		return nil, []string{"plugin node reports through a DaemonSet, which --no-agent leaves out; only its CRDs are installed"}, nil
	}
	if in.Options[optionAccess] != accessAuto {
		return nil, nil, nil
	}
	selector, err := nodeSelector(in.Options[optionSelector])
	if err != nil {
		return nil, nil, err
	}
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, client.MatchingLabels(selector)); err != nil {
		return nil, nil, fmt.Errorf("find the kubelets' versions: %w", err)
	}
	for i := range nodes.Items {
		node := &nodes.Items[i]
		if v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil && v.LessThan(version.MustParseGeneric(narrowSince)) {
			return map[string]string{optionAccess: accessProxy}, []string{fmt.Sprintf(
				"the kubelet of %s is %s, so the node agents get nodes/proxy, which also lets them run commands in any pod; upgrade it to %s and install again, or pass --set %s=%s",
				node.Name, v, narrowSince, optionAccess, accessNarrow)}, nil
		}
	}
	return nil, nil, nil
}
