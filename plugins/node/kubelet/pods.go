package kubelet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// Pods reads /pods. The pods lack their managedFields. One that has not
// changed is the same object as last time, so none may be changed.
func (c *Client) Pods(ctx context.Context, node *corev1.Node) (pods []*corev1.Pod, err error) {
	err = c.get(ctx, node, "/pods/", func(body io.Reader) (err error) {
		pods, err = c.decoder.decode(body)
		return err
	})
	return pods, err
}

// podDecoder reads a PodList one pod at a time, and decodes only those whose text
// is new. Decoding them all at each poll would be most of what the agent does.
type podDecoder struct {
	mu    sync.Mutex
	seed  maphash.Seed
	known map[uint64]*corev1.Pod
}

func (d *podDecoder) decode(body io.Reader) ([]*corev1.Pod, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.known == nil {
		d.seed, d.known = maphash.MakeSeed(), map[uint64]*corev1.Pod{}
	}
	var (
		pods []*corev1.Pod
		// kind is taken from the items if there is no such field.
		kind string
	)
	seen := make(map[uint64]*corev1.Pod, len(d.known))
	add := func(text []byte) error {
		hash := maphash.Bytes(d.seed, text)
		pod := d.known[hash]
		if pod == nil {
			pod = &corev1.Pod{}
			if err := json.Unmarshal(text, pod); err != nil {
				return fmt.Errorf("pod %d: %w", len(pods)+1, err)
			}
			pod.ManagedFields = nil
		}
		pods, seen[hash] = append(pods, pod), pod
		return nil
	}

	stream := json.NewDecoder(body)
	if opening, err := stream.Token(); err != nil || opening != json.Delim('{') {
		return nil, errors.Join(err, errNoPodList)
	}
	for stream.More() {
		key, err := stream.Token()
		switch {
		case err != nil:
		case key == "kind":
			err = stream.Decode(&kind)
		case key == "items":
			kind, err = cmp.Or(kind, "PodList"), eachItem(stream, add)
		default:
			err = stream.Decode(&json.RawMessage{})
		}
		if err != nil {
			return nil, err
		}
	}
	// Neither an answer that was cut short nor some other object may pass for a node with fewer pods.
	if _, err := stream.Token(); err != nil || kind != "PodList" {
		return nil, errors.Join(err, errNoPodList)
	}
	d.known = seen
	return pods, nil
}

var errNoPodList = errors.New("it is no whole PodList")

// eachItem visits the elements of an array, or of null. The text is good only during the visit.
func eachItem(stream *json.Decoder, visit func(text []byte) error) error {
	switch opening, err := stream.Token(); {
	case err != nil || opening == nil:
		return err
	case opening != json.Delim('['):
		return errNoPodList
	}
	var text json.RawMessage
	for stream.More() {
		if err := stream.Decode(&text); err != nil {
			return err
		}
		if err := visit(text); err != nil {
			return err
		}
	}
	_, err := stream.Token()
	return err
}
