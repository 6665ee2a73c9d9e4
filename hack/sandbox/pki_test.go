package main

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
)

func TestPKI(t *testing.T) {
	c := &cluster{dir: t.TempDir()}
	must(t, c.writePKI())
	load := func(name string) *x509.Certificate {
		pair, err := tls.LoadX509KeyPair(c.certPath(name), c.keyPath(name))
		must(t, err)
		return pair.Leaf
	}
	verify := func(pair, authority, host string, usage x509.ExtKeyUsage) error {
		roots := x509.NewCertPool()
		roots.AddCert(load(authority))
		_, err := load(pair).Verify(x509.VerifyOptions{Roots: roots, DNSName: host, KeyUsages: []x509.ExtKeyUsage{usage}})
		return err
	}
	for _, host := range []string{"127.0.0.1", "10.0.2.2", "10.96.0.1", "kubernetes.default.svc"} {
		must(t, verify(servingPair, clusterCA, host, x509.ExtKeyUsageServerAuth))
	}
	must(t, verify(userPair(kubeletClientUser), clusterCA, "", x509.ExtKeyUsageClientAuth))
	must(t, verify(etcdClientPair, etcdCA, "", x509.ExtKeyUsageClientAuth))
	wantError(t, verify(userPair(adminUser), etcdCA, "", x509.ExtKeyUsageClientAuth), "unknown authority")
}
