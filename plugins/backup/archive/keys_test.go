package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/text/encoding/unicode"
)

func TestKeysOpenOnlyTheirOwn(t *testing.T) {
	mine, err := age.GenerateX25519Identity()
	must(t, err)
	theirs, err := age.GenerateX25519Identity()
	must(t, err)
	byPassphrase, err := age.NewScryptRecipient("right")
	must(t, err)
	byPassphrase.SetWorkFactor(4)
	passphrase := func(text string) Keys { return Keys{Passphrase: func() (string, error) { return text, nil }} }
	keyed, phrased := written(t, []age.Recipient{mine.Recipient()}, "a"), written(t, []age.Recipient{byPassphrase}, "a")

	for name, tc := range map[string]struct {
		file []byte
		keys Keys
		want string
	}{
		"the key":             {keyed, Keys{Identities: []age.Identity{theirs, mine}}, ""},
		"the passphrase":      {phrased, passphrase("right"), ""},
		"no key":              {keyed, passphrase("right"), "is encrypted"},
		"no passphrase":       {phrased, Keys{Identities: []age.Identity{mine}}, "is encrypted"},
		"another key":         {keyed, Keys{Identities: []age.Identity{theirs}}, "wrong key"},
		"another passphrase":  {phrased, passphrase("wrong"), "wrong key"},
		"too much work asked": {bytes.Replace(phrased, []byte(" 4\n"), []byte(" 30\n"), 1), passphrase("right"), "work factor too large"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, summary, err := open(t, tc.file, tc.keys)
			if tc.want != "" {
				refused(t, err, tc.want)
			} else if err != nil || len(objects) != 1 || !summary.Encrypted {
				t.Errorf("got %q, %+v, %v", objects, summary, err)
			}
		})
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	for name, save := range map[string]func(string) string{
		"plain":  func(text string) string { return text },
		"CRLF":   func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"blanks": func(text string) string { return "\n" + strings.ReplaceAll(text, "\n", " \t\n") },
		"BOM":    func(text string) string { return "\uFEFF" + text },
		"UTF-16": func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return wide
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "key")
			must(t, os.WriteFile(path, []byte(save("# a comment\n"+identity.String()+"\n")), 0o600))
			identities, err := ReadIdentities(path)
			must(t, err)
			_, _, err = open(t, written(t, []age.Recipient{identity.Recipient()}), Keys{Identities: identities})
			must(t, err)

			must(t, os.WriteFile(path, []byte(save("# sésame ouvre\n")), 0o600))
			if got, err := ReadPassphrase(path); got != "# sésame ouvre" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}

func TestErrorsQuoteNoPrivateKey(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	path := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, []byte("key="+identity.String()), 0o600))
	_, asIdentity := ReadIdentities(path)
	_, asRecipient := ParseRecipient(identity.String())
	for _, err := range []error{asIdentity, asRecipient} {
		if err == nil || strings.Contains(err.Error(), identity.String()[16:24]) {
			t.Errorf("got %v", err)
		}
	}
}
