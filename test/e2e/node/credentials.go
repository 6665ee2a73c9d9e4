//go:build e2e && unix

package node

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// credentials gives the kubelet a node's identity, so that the Node authorizer limits it as usual.
func credentials(sandboxDir, apiServer string) (kubeconfig, authorityPEM []byte, err error) {
	authority, err := tls.LoadX509KeyPair(filepath.Join(sandboxDir, "ca.crt"), filepath.Join(sandboxDir, "ca.key"))
	if err != nil {
		return nil, nil, fmt.Errorf("read the sandbox's authority: %w", err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + Name, Organization: []string{"system:nodes"}},
		NotBefore:   authority.Leaf.NotBefore,
		NotAfter:    authority.Leaf.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return nil, nil, fmt.Errorf("sign the kubelet's certificate: %w", err)
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, nil, err
	}
	authorityPEM = certificatePEM(authority.Leaf.Raw)
	kubeconfig, err = clientcmd.Write(clientcmdapi.Config{
		CurrentContext: Name,
		Contexts:       map[string]*clientcmdapi.Context{Name: {Cluster: Name, AuthInfo: Name}},
		Clusters:       map[string]*clientcmdapi.Cluster{Name: {Server: "https://" + apiServer, CertificateAuthorityData: authorityPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{Name: {ClientCertificateData: certificatePEM(certificate), ClientKeyData: keyPEM}},
	})
	return kubeconfig, authorityPEM, err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
