// Package cluster reads and writes objects of any kind, without holding more than one of a list in memory.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

const (
	fieldManager = "kubectl-grove"
	// answerWithin is longer than the API server's own limit, and so ends only a request that has stalled.
	answerWithin = 90 * time.Second
	// onlyMetadata spares both sides the rest of an object that was just sent.
	onlyMetadata = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
)

// Client is a connection.
type Client struct {
	rest      rest.Interface
	discovery *discovery.DiscoveryClient
	dryRun    bool
}

// New connects. It sets no rate limit: callers bound their requests in flight, and the server's answers of 429 are obeyed.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.RateLimiter, config.QPS = nil, -1
	// Warnings would be about kinds that the user never named, or fields chosen long ago.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	if config.Timeout == 0 {
		config.Timeout = answerWithin
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return &Client{rest: server.RESTClient(), discovery: server}, nil
}

// DryRun returns a client whose writes the server does not store.
func (c *Client) DryRun() *Client { return &Client{c.rest, c.discovery, true} }

// Lost reports whether an error is the connection's, and not the server's answer.
func Lost(err error) bool {
	var request *url.Error
	var network net.Error
	return errors.As(err, &request) || errors.As(err, &network) || errors.Is(err, io.ErrUnexpectedEOF)
}

// TimedOut reports whether a request got no answer, or not all of it, in time.
func TimedOut(err error) bool {
	var network net.Error
	return errors.As(err, &network) && network.Timeout()
}

func (c *Client) request(verb string, t *object.Type, namespace string) *rest.Request {
	prefix := "/apis/" + t.APIVersion()
	if t.Group == "" {
		prefix = "/api/" + t.Version
	}
	return c.rest.Verb(verb).AbsPath(prefix).NamespaceIfScoped(namespace, t.Namespaced && namespace != "").Resource(t.Resource)
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, t *object.Type, namespace, name string) (object.Item, error) {
	data, err := answer(c.request("GET", t, namespace).Name(name).Do(ctx))
	if err != nil {
		return object.Item{}, err
	}
	return object.Decode(t, data)
}

// Stored is what a write tells of its object.
type Stored struct {
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
}

// Create makes an object.
func (c *Client) Create(ctx context.Context, item object.Item) (Stored, error) {
	body, err := json.Marshal(item.Object)
	if err != nil {
		return Stored{}, err
	}
	return c.write(ctx, c.request("POST", item.Type, item.GetNamespace()), "application/json", body)
}

// Patch changes an object, or one of its subresources.
func (c *Client) Patch(ctx context.Context, t *object.Type, ref object.Ref, kind types.PatchType, patch []byte, subresource ...string) (Stored, error) {
	return c.write(ctx, c.request("PATCH", t, ref.Namespace).Name(ref.Name).SubResource(subresource...), string(kind), patch)
}

// Delete removes this object, unless it has changed since it was read, and leaves its children to the garbage collector.
func (c *Client) Delete(ctx context.Context, item object.Item) error {
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: ptr.To(item.GetUID()), ResourceVersion: ptr.To(item.GetResourceVersion())},
		PropagationPolicy: ptr.To(metav1.DeletePropagationBackground),
	}
	request := c.request("DELETE", item.Type, item.GetNamespace()).Name(item.GetName())
	if c.dryRun {
		// The server goes by the body, and its audit log shows only the URL.
		options.DryRun = []string{metav1.DryRunAll}
		request.Param("dryRun", metav1.DryRunAll)
	}
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	return request.SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
}

func (c *Client) write(ctx context.Context, request *rest.Request, contentType string, body []byte) (Stored, error) {
	// The default, Warn, has the server look for what we would not show.
	request.Param("fieldValidation", metav1.FieldValidationIgnore)
	request.Param("fieldManager", fieldManager).SetHeader("Content-Type", contentType).SetHeader("Accept", onlyMetadata).Body(body)
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	data, err := answer(request.Do(ctx))
	if err != nil {
		return Stored{}, err
	}
	var stored struct{ Metadata Stored }
	err = json.Unmarshal(data, &stored)
	return stored.Metadata, err
}

// answer prefers Result.Error, which has the server's own words.
func answer(result rest.Result) ([]byte, error) {
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}
