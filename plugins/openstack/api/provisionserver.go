package api

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackProvisionServer serves an operating-system image to bare-metal hosts.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osprovserver;osprovservers
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.provisioningStatus.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.provisioningStatus.reason`
type OpenStackProvisionServer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ProvisionServerSpec   `json:"spec"`
	Status ProvisionServerStatus `json:"status,omitzero"`
}

// OpenStackProvisionServerList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackProvisionServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackProvisionServer `json:"items"`
}

// Progress implements Object.
func (o *OpenStackProvisionServer) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackProvisionServer) ShowState(state State, message string) any {
	o.Status.ProvisioningStatus.Standing = Standing{state, message}
	return o.Status
}

// ProvisionServerSpec is an image, and where to serve it.
type ProvisionServerSpec struct {
	// A port on the node, unique in the namespace.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
	// An http or https URL whose path ends in qcow2, qcow2.gz or qcow2.xz.
	BaseImageURL string `json:"baseImageUrl"`
	// The digest of the file at baseImageUrl, as in sha256:HEX. The algorithm may also be sha512 or md5.
	// +kubebuilder:validation:Pattern=`^(md5:[0-9a-fA-F]{32}|sha256:[0-9a-fA-F]{64}|sha512:[0-9a-fA-F]{128})$`
	BaseImageChecksum string `json:"baseImageChecksum,omitempty"`
	// A ConfigMap of further authorities to trust for the download.
	CAConfigMap string `json:"caConfigMap,omitempty"`
	// The node's interface on the provisioning network. If empty, Metal3's, or else the node's own address.
	Interface string `json:"interface,omitempty"`
	// Ignored: the server is Grove's agent.
	AgentImageURL string `json:"agentImageUrl,omitempty"`
	// Ignored.
	ApacheImageURL string `json:"apacheImageUrl,omitempty"`
	// Ignored.
	DownloaderImageURL string `json:"downloaderImageUrl,omitempty"`
}

// ProvisionServerStatus says where the image is.
type ProvisionServerStatus struct {
	Progress           `json:",inline"`
	ProvisioningStatus ProvisionServerStanding `json:"provisioningStatus,omitzero"`
	// The address that the server's pod reports.
	ProvisionIP   string `json:"provisionIp,omitempty"`
	LocalImageURL string `json:"localImageUrl,omitempty"`
}

// ProvisionServerStanding repeats the true condition.
type ProvisionServerStanding struct {
	Standing `json:",inline"`
}

// ImageName returns the name of the image at a URL, once unpacked. Its errors never quote the URL, which may hold credentials.
func ImageName(address string) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return "", errors.New("must be an http or https URL")
	}
	match := regexp.MustCompile(`^([^\\[:cntrl:]]{0,200}qcow2)(\.gz|\.xz)?$`).FindStringSubmatch(path.Base(parsed.Path))
	if match == nil || strings.HasSuffix(parsed.Path, "/") {
		return "", errors.New("must name a file that ends in qcow2, qcow2.gz or qcow2.xz")
	}
	return match[1], nil
}

// ImagePath is where a server offers the image of that name.
func ImagePath(name string) string { return "/images/" + name + "/compressed-" + name }

// ChecksumSuffix turns the URL of an image into that of its MD5 digest.
const ChecksumSuffix = ".md5sum"
