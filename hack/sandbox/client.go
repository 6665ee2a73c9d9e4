package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const requestTimeout = 30 * time.Second

// client calls one of the sandbox's servers with a client certificate.
type client struct {
	http    *http.Client
	baseURL string
}

func (c *cluster) newClient(baseURL, authority, pair string) (client, error) {
	cert, err := tls.LoadX509KeyPair(c.certPath(pair), c.keyPath(pair))
	if err != nil {
		return client{}, err
	}
	authorityPEM, err := os.ReadFile(c.certPath(authority))
	if err != nil {
		return client{}, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authorityPEM) {
		return client{}, fmt.Errorf("%s holds no certificate", c.certPath(authority))
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{cert}}}
	return client{http: &http.Client{Transport: transport, Timeout: requestTimeout}, baseURL: baseURL}, nil
}

func (c client) close() {
	c.http.CloseIdleConnections()
}

// get decodes the response into result, unless that is nil.
func (c client) get(ctx context.Context, path string, result any) error {
	response, err := c.call(ctx, http.MethodGet, path, nil)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(response, result)
}

func (c client) send(ctx context.Context, method, path string, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	_, err = c.call(ctx, method, path, encoded)
	return err
}

func (c client) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "grove-sandbox")
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, request.URL, response.Status, bytes.TrimSpace(content))
	}
	return content, err
}
