// Package lister is a client that decodes a protobuf list item by item, while the API server encodes the next.
//
// client-go waits for the whole response and copies it twice, which doubles what a list of pods allocates.
package lister

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const asMetadata = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

// message is a list that has a protobuf encoding. Unmarshal adds to its items, and copies what it keeps of the data.
type message interface {
	client.ObjectList
	Reset()
	Unmarshal(data []byte) error
}

type lister struct {
	client.WithWatch
	server rest.Interface
}

// New is client.NewWithWatch, for a client without a cache.
func New(config *rest.Config, options client.Options) (client.WithWatch, error) {
	c, err := client.NewWithWatch(config, options)
	if err != nil {
		return nil, err
	}
	raw := rest.CopyConfig(config)
	raw.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	server, err := rest.UnversionedRESTClientFor(raw)
	return &lister{c, server}, err
}

func (l *lister) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	kind, err := l.GroupVersionKindFor(list)
	binary, encodable := list.(message)
	metadata, onlyMetadata := list.(*metav1.PartialObjectMetadataList)
	if err != nil || !encodable || !onlyMetadata && !scheme.Scheme.Recognizes(kind) {
		return l.WithWatch.List(ctx, list, opts...)
	}
	itemKind := kind.GroupVersion().WithKind(strings.TrimSuffix(kind.Kind, "List"))
	body, err := l.open(ctx, itemKind, onlyMetadata, (&client.ListOptions{}).ApplyOptions(opts))
	if err == nil {
		if err = decode(body, binary); err != nil {
			err = fmt.Errorf("read the list of %s: %w", itemKind.Kind, err)
		}
		_ = body.Close()
	}
	if onlyMetadata {
		metadata.SetGroupVersionKind(kind)
		for i := range metadata.Items {
			metadata.Items[i].SetGroupVersionKind(itemKind)
		}
	}
	if errors.Is(err, errProtobuf) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) {
		// client-go reads other encodings too, and retries a lost connection, except for a stream.
		binary.Reset()
		list.GetObjectKind().SetGroupVersionKind(kind)
		return l.WithWatch.List(ctx, list, opts...)
	}
	return err
}

func (l *lister) open(ctx context.Context, kind schema.GroupVersionKind, onlyMetadata bool, options *client.ListOptions) (io.ReadCloser, error) {
	mapping, err := l.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	root := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		root = path.Join("/api", kind.Version)
	}
	accept := runtime.ContentTypeProtobuf
	if onlyMetadata {
		accept += asMetadata
	}
	return l.server.Get().AbsPath(root).NamespaceIfScoped(options.Namespace, mapping.Scope.Name() == meta.RESTScopeNameNamespace).
		Resource(mapping.Resource.Resource).SpecificallyVersionedParams(options.AsListOptions(), metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", accept+","+runtime.ContentTypeJSON).Stream(ctx)
}

func decode(body io.Reader, list message) error {
	list.Reset()
	pointer, err := meta.GetItemsPtr(list)
	if err != nil {
		return err
	}
	items := reflect.ValueOf(pointer).Elem()
	err = eachField(bufio.NewReader(body), func(field []byte) error {
		if items.Len() == items.Cap() {
			// Unmarshal would grow them by a quarter at a time, and so copy each four times.
			items.Grow(2 * items.Len())
		}
		return list.Unmarshal(field)
	})
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
