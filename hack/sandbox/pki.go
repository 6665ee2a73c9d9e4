package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

// Key pairs, as paths in the state folder less ".crt" and ".key".
const (
	clusterCA      = "ca"
	servingPair    = "pki/serving"
	etcdCA         = "pki/etcd-ca"
	etcdPair       = "pki/etcd"
	etcdClientPair = "pki/etcd-client"
	tokenPair      = "pki/service-accounts"
)

const (
	adminUser         = "sandbox-admin"
	kubeletClientUser = "kube-apiserver-kubelet-client"
	// qemuHost is where a guest on QEMU's user-mode network finds the host's loopback.
	qemuHost = "10.0.2.2"
)

type keyPair struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func userPair(user string) string {
	return "pki/" + user
}

func (c *cluster) writePKI() error {
	clusterLeaves := map[string]*x509.Certificate{
		servingPair: serverTemplate(apiServer, loopback, "localhost", qemuHost, kubernetesServiceIP,
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"),
		// Only its key is used: it signs service-account tokens.
		tokenPair: clientTemplate("service-accounts"),
	}
	// One user each, so that the audit log tells them apart.
	for _, user := range []string{adminUser, kubeletClientUser, controllerManager, scheduler, kwok} {
		clusterLeaves[userPair(user)] = clientTemplate(user, "system:masters")
	}
	etcdServer := serverTemplate(etcd, loopback)
	// etcd dials itself with its serving certificate.
	etcdServer.ExtKeyUsage = append(etcdServer.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	// etcd has its own authority, or any user's certificate would bypass RBAC.
	return errors.Join(
		c.writeAuthority(clusterCA, "grove-sandbox", clusterLeaves),
		c.writeAuthority(etcdCA, "grove-sandbox-etcd", map[string]*x509.Certificate{
			etcdPair:       etcdServer,
			etcdClientPair: clientTemplate(apiServer),
		}),
	)
}

func (c *cluster) writeAuthority(name, commonName string, leaves map[string]*x509.Certificate) error {
	authority, err := c.writePair(name, &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return err
	}
	for leaf, template := range leaves {
		if _, err := c.writePair(leaf, template, authority); err != nil {
			return err
		}
	}
	return nil
}

// writePair makes and stores a key and its certificate, self-signed if issuer is nil.
func (c *cluster) writePair(name string, template *x509.Certificate, issuer *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if issuer == nil {
		issuer = &keyPair{cert: template, key: key}
	}
	// Backdated for a guest whose clock is in another time zone.
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(10, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, fmt.Errorf("sign %s.crt: %w", name, err)
	}
	cert, err := x509.ParseCertificate(certDER)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &keyPair{cert: cert, key: key}, errors.Join(
		c.write(name+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		c.write(name+".key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})),
	)
}

func clientTemplate(user string, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
}

func serverTemplate(name string, hosts ...string) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

func (c *cluster) certPath(pair string) string {
	return c.path(pair + ".crt")
}

func (c *cluster) keyPath(pair string) string {
	return c.path(pair + ".key")
}
