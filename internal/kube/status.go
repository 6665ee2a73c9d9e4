package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxMessage keeps a server's or a container's long complaint from bloating a status.
const maxMessage = 1024

// Condition is a metav1.Condition less what SetCondition fills in.
type Condition struct {
	Type string
	True bool
	// Unknown overrides True.
	Unknown bool
	Reason  string
	Message string
}

// SetCondition records a condition. Its transition time moves only with its status.
func SetCondition(conditions *[]metav1.Condition, c Condition, generation int64, now time.Time) {
	status := metav1.ConditionFalse
	if c.True {
		status = metav1.ConditionTrue
	}
	if c.Unknown {
		status = metav1.ConditionUnknown
	}
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type:               c.Type,
		Status:             status,
		Reason:             c.Reason,
		Message:            Shorten(c.Message),
		ObservedGeneration: generation,
		LastTransitionTime: Stamp(now),
	})
}

// Shorten cuts a message to what a condition or an event may hold.
func Shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage-len("...")], "") + "..."
}

// maxFieldErrors is more than a message has room for.
const maxFieldErrors = 16

// FirstErrors joins the first few of an object's errors, or returns nil. The time that
// it takes to join them grows with the square of their number, which the object's author chooses.
func FirstErrors(errs field.ErrorList) error {
	return errs[:min(len(errs), maxFieldErrors)].ToAggregate()
}

// Some joins the first few names, and counts the rest.
func Some(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// WriteStatus replaces an object's status, unless the object has changed since
// it was read. It sends no spec, and leaves obj, which may be the cache's, as it is.
func WriteStatus[Status any](ctx context.Context, c client.Client, obj client.Object, status Status) error {
	encoded, err := json.Marshal(status)
	if err != nil {
		return fmt.Errorf("encode the status of %s: %w", obj.GetName(), err)
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		obj.GetResourceVersion(), encoded)
	err = c.Status().Patch(ctx, Copy(obj), client.RawPatch(types.JSONPatchType, patch))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("write the status of %s: %w", obj.GetName(), err)
	}
	return nil
}
