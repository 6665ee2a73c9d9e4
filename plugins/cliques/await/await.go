// Package await is the init container's side of start order: it returns once all
// parent cliques have enough ready pods at the same moment.
package await

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// These repeat the API's names. Importing them would link all of Kubernetes' types into agent-wait.
const (
	apiGroup   = "grove.io"
	apiVersion = "v1alpha1"
	labelGang  = "grove.io/podgang"
)

// watchSeconds ends each watch now and then, which renews the log line and gets past a silently dead connection.
const watchSeconds = 300

// Parent is a clique to wait for, and how many of its pods must be ready.
type Parent struct {
	Name  string
	Ready int32
}

// ParseParent reads NAME:COUNT.
func ParseParent(pair string) (Parent, error) {
	name, number, _ := strings.Cut(pair, ":")
	count, err := strconv.ParseInt(number, 10, 32)
	if err != nil || count < 1 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Parent{}, fmt.Errorf("--podcliques=%q: give a PodClique's name and a count of at least 1, as in web-0-db:2", pair)
	}
	return Parent{Name: name, Ready: int32(count)}, nil
}

// Cliques waits for parents in one namespace.
type Cliques struct {
	Config    *rest.Config
	Namespace string
	Parents   []Parent
	// Gang, if set, spares the watch the cliques of other gangs.
	Gang string
	Log  *slog.Logger
}

// clique is the little that we read of a PodClique. Skipping the pod spec keeps the process small.
type clique struct {
	Metadata struct {
		Name              string       `json:"name"`
		DeletionTimestamp *metav1.Time `json:"deletionTimestamp"`
	} `json:"metadata"`
	Status struct {
		ReadyReplicas int32 `json:"readyReplicas"`
	} `json:"status"`
}

// Wait returns nil when the parents are ready, however long that takes. It fails
// if ctx ends, or if their state cannot be read for giveUpAfter.
// One list and one watch cover all parents, so each state that it judges did exist at one moment.
func (c Cliques) Wait(ctx context.Context) error {
	config := rest.CopyConfig(c.Config)
	version, scheme := schema.GroupVersion{Group: apiGroup, Version: apiVersion}, runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return err
	}
	const hint = "check that init containers reach the API server: a NetworkPolicy may forbid it, or a service mesh whose proxy is no native sidecar"
	return retry(ctx, c.Log, hint, func(report func(string)) (bool, error) {
		done, err := c.follow(ctx, client, report)
		if apierrors.IsForbidden(err) {
			err = fmt.Errorf("%w; the Role grove.io:pcs:JOB grants this once the job has been reconciled", err)
		}
		return done, err
	})
}

func (c Cliques) request(client rest.Interface) *rest.Request {
	// Our own retry is sooner than the ten that client-go would make.
	request := client.Get().Namespace(c.Namespace).Resource("podcliques").MaxRetries(0)
	if len(c.Parents) == 1 {
		return request.Param("fieldSelector", metav1.ObjectNameField+"="+c.Parents[0].Name)
	}
	if c.Gang != "" {
		return request.Param("labelSelector", labelGang+"="+c.Gang)
	}
	return request
}

// follow lists the cliques and then watches them, until they are ready or the watch ends.
func (c Cliques) follow(ctx context.Context, client rest.Interface, report func(string)) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, (watchSeconds+10)*time.Second)
	defer cancel()
	var list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []clique        `json:"items"`
	}
	body, err := c.request(client).Timeout(10 * time.Second).Do(ctx).Raw()
	if err != nil {
		return false, serverError(body, err)
	}
	if err := json.Unmarshal(body, &list); err != nil {
		return false, fmt.Errorf("read the PodCliques: %w", err)
	}
	ready := map[string]int32{}
	for _, item := range list.Items {
		record(ready, item, false)
	}
	if c.satisfied(ready, report) {
		return true, nil
	}

	stream, err := c.request(client).Param("watch", "true").Param("resourceVersion", list.Metadata.ResourceVersion).
		Param("timeoutSeconds", strconv.Itoa(watchSeconds)).Stream(ctx)
	if err != nil {
		return false, err
	}
	defer stream.Close() //nolint:errcheck // only read from
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		var item clique
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF), err == nil && event.Type == watch.Error:
			return false, nil
		case err != nil:
			return false, err
		}
		if err := json.Unmarshal(event.Object, &item); err != nil {
			return false, fmt.Errorf("read a PodClique: %w", err)
		}
		record(ready, item, event.Type == watch.Deleted)
		if c.satisfied(ready, report) {
			return true, nil
		}
	}
}

// serverError prefers the server's own words, which name a missing permission.
func serverError(body []byte, fallback error) error {
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Message != "" {
		return &apierrors.StatusError{ErrStatus: status}
	}
	return fallback
}

// record forgets a parent that is being deleted, since its successor starts with no ready pod.
func record(ready map[string]int32, item clique, deleted bool) {
	if deleted || item.Metadata.DeletionTimestamp != nil {
		delete(ready, item.Metadata.Name)
	} else {
		ready[item.Metadata.Name] = item.Status.ReadyReplicas
	}
}

func (c Cliques) satisfied(ready map[string]int32, report func(string)) bool {
	var lacking []string
	for _, parent := range c.Parents {
		if count, exists := ready[parent.Name]; !exists {
			lacking = append(lacking, parent.Name+" (does not exist yet)")
		} else if count < parent.Ready {
			lacking = append(lacking, fmt.Sprintf("%s (%d of %d ready)", parent.Name, count, parent.Ready))
		}
	}
	if len(lacking) > 0 {
		report("waiting for " + strings.Join(lacking, ", "))
	}
	return len(lacking) == 0
}
