package controlplane

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
)

func TestMissingPasswordsAreAddedAndOthersKept(t *testing.T) {
	const theirs = "# mine\nparameter_defaults:\n    AdminPassword: 0123\n    HeatPassword: yes\n    Extra: kept\n"
	file, err := completePasswords([]byte(theirs+"    NovaPassword:\n"), time.Unix(0x01020304, 0))
	if err != nil || !strings.HasPrefix(string(file), theirs) {
		t.Fatalf("error %v, or the user's text has changed", err)
	}
	if again, err := completePasswords(file, time.Now()); err != nil || !bytes.Equal(again, file) {
		t.Errorf("error %v, or a complete file has changed", err)
	}
	var parsed struct {
		Defaults map[string]any `yaml:"parameter_defaults"`
	}
	if err := yaml.Unmarshal(file, &parsed); err != nil || len(parsed.Defaults) != 62 {
		t.Fatalf("got %d parameters and error %v, want 61 and the user's", len(parsed.Defaults), err)
	}
	text := func(name string) string { s, _ := parsed.Defaults[name].(string); return s }
	for name, length := range map[string]int{
		"NovaPassword": 25, "AdminToken": 25, "MysqlRootPassword": 10, "PcsdPassword": 16, "RabbitCookie": 20, "SnmpdReadonlyUserPassword": 24,
		"HeatAuthEncryptionKey": 32, "PacemakerRemoteAuthkey": 4096, "KeystoneFernetKey0": 44, "CephClusterFSID": 36,
	} {
		if len(text(name)) != length {
			t.Errorf("%s has %d characters, want %d", name, len(text(name)), length)
		}
	}
	if key, err := base64.StdEncoding.DecodeString(text("CephRgwKey")); err != nil || len(key) != 28 || hex.EncodeToString(key[:12]) != "010004030201000000001000" {
		t.Errorf("the Ceph key has another layout, or error %v", err)
	}
	if text("NovaPassword") == text("GlancePassword") || text("KeystoneCredential0") == text("KeystoneCredential1") {
		t.Error("two parameters have one value")
	}
	pair, _ := parsed.Defaults["MigrationSshKey"].(map[string]any)
	private, _ := pair["private_key"].(string)
	if signer, err := ssh.ParsePrivateKey([]byte(private)); err != nil || strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))) != pair["public_key"] {
		t.Errorf("error %v, or the migration keys are no pair", err)
	}
}

func TestAnUnreadableFileIsNotReplaced(t *testing.T) {
	for _, file := range []string{"a: *secret", "- secret", "parameter_defaults: [secret]", "parameter_defaults: {A: 1, A: 2}"} {
		if _, err := completePasswords([]byte(file), time.Now()); !errors.Is(err, errUnreadable) {
			t.Errorf("%q: got %v", file, err)
		}
	}
}
