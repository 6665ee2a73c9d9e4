package controlplane

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// sshConfig is for the client's pod. A host makes its key at its first boot, so it is trusted once and checked from then on.
const sshConfig = "Host *\n  User cloud-admin\n  StrictHostKeyChecking accept-new\n"

// errUnreadable quotes nothing, for a parser's complaint may hold a password.
var errUnreadable = errors.New("is not a YAML mapping with a mapping under parameter_defaults")

// parameter is a password, and how to draw one.
type parameter struct {
	name string
	draw func() (any, error)
}

func parameters(now time.Time) []parameter {
	var all []parameter
	add := func(names string, value func() any) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, parameter{name, func() (any, error) { return value(), nil }})
		}
	}
	text := func(length int) func() any { return func() any { return password(length) } }
	key := func() any { return base64.URLEncoding.EncodeToString(randomBytes(32)) } // Fernet's alphabet

	for service := range strings.FieldsSeq(`Admin Aodh Barbican Ceilometer CephGrafanaAdmin CephDashboardAdmin Cinder Congress Designate
		Ec2Api Glance Gnocchi HAProxyStats Heat HeatStackDomainAdmin Ironic LibvirtTLS Manila Mistral MysqlClustercheck MysqlMariabackup
		Neutron Nova Novajoin Octavia Panko Placement Rpc Notify Rabbit Redis Sahara Swift Zaqar`) {
		add(service+"Password", text(25))
	}
	add(`AdminToken CeilometerMeteringSecret EtcdInitialClusterToken NeutronMetadataProxySharedSecret
		OctaviaCaKeyPassphrase OctaviaHeartbeatKey SwiftHashSuffix`, text(25))
	add("MysqlRootPassword HorizonSecret", text(10))
	add("PcsdPassword", text(16))
	add("RabbitCookie", text(20))
	add("SnmpdReadonlyUserPassword", text(24))
	add("HeatAuthEncryptionKey OctaviaServerCertsKeyPassphrase", text(32))
	add("PacemakerRemoteAuthkey", text(4096))
	add("KeystoneCredential0 KeystoneCredential1 KeystoneFernetKey0 KeystoneFernetKey1 BarbicanSimpleCryptoKek DesignateRndcKey", key)
	add("KeystoneFernetKeys", func() any {
		return map[string]map[string]any{"/etc/keystone/fernet-keys/0": {"content": key()}, "/etc/keystone/fernet-keys/1": {"content": key()}}
	})
	add("CephClientKey CephManilaClientKey CephRgwKey", func() any { return cephKey(now) })
	add("CephClusterFSID", func() any { return string(uuid.NewUUID()) })
	return append(all, parameter{"MigrationSshKey", func() (any, error) {
		private, public, err := keyPair(3072)
		return map[string]string{"private_key": string(private), "public_key": strings.TrimSpace(string(public))}, err
	}})
}

// completePasswords adds the missing parameters to a Heat environment. What is there stays as
// it was written, which is why it works on nodes: a password such as 0123 or yes must not be retyped.
func completePasswords(file []byte, now time.Time) ([]byte, error) {
	var document yaml.Node
	if yaml.Unmarshal(file, &document) != nil {
		return nil, errUnreadable
	}
	if len(document.Content) == 0 {
		document = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, errUnreadable
	}
	defaults := field(root, "parameter_defaults")
	if defaults.ShortTag() == "!!null" {
		*defaults = yaml.Node{Kind: yaml.MappingNode}
	}
	// Decoding sees through merge keys.
	var have map[string]any
	if defaults.Kind != yaml.MappingNode || defaults.Decode(&have) != nil {
		return nil, errUnreadable
	}
	changed := false
	for _, p := range parameters(now) {
		if have[p.name] != nil {
			continue
		}
		value, err := p.draw()
		if err == nil {
			err = field(defaults, p.name).Encode(value)
		}
		if err != nil {
			return nil, fmt.Errorf("make %s: %w", p.name, err)
		}
		changed = true
	}
	if !changed {
		return file, nil
	}
	return yaml.Marshal(&document)
}

// field returns a mapping's value for a key, which it adds as null if need be.
func field(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	value := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
	return value
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // it never fails
	return data
}

// password has letters and digits only, which every service's configuration file takes.
func password(length int) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	text := make([]byte, 0, length)
	for len(text) < length {
		for _, b := range randomBytes(length - len(text)) {
			if index := int(b % 64); index < len(alphabet) {
				text = append(text, alphabet[index])
			}
		}
	}
	return string(text)
}

// cephKey is an AES key in Ceph's encoding: its type, when it was made, and its length.
func cephKey(now time.Time) string {
	const size = 16
	key := binary.LittleEndian.AppendUint16(nil, 1)
	key = binary.LittleEndian.AppendUint32(key, uint32(now.Unix()))
	key = binary.LittleEndian.AppendUint32(key, 0)
	key = binary.LittleEndian.AppendUint16(key, size)
	return base64.StdEncoding.EncodeToString(append(key, randomBytes(size)...))
}

// keyPair returns an RSA key in PEM, and its line for authorized_keys.
func keyPair(bits int) (private, public []byte, err error) {
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return nil, nil, err
	}
	authorized, err := ssh.NewPublicKey(&key.PublicKey)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), ssh.MarshalAuthorizedKey(authorized), nil
}
