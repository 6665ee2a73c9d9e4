//go:build unix

package sshtest

import (
	"testing"

	"golang.org/x/crypto/ssh"
)

// ParseKey takes a key that the product has made.
func ParseKey(t testing.TB, private []byte) Key {
	t.Helper()
	signer, err := ssh.ParsePrivateKey(private)
	must(t, err)
	return Key{signer.PublicKey(), private}
}
