package kube

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

// ErrNotInstalled means that the cluster lacks Grove's CRDs or its namespace.
var ErrNotInstalled = errors.New("this cluster does not have Grove installed; run: kubectl grove install")

// Denied reports whether the authorizer refused a request. Admission answers
// Forbidden too, as when a quota is full, and more rights would not help there.
func Denied(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `" cannot `)
}

// Unavailable reports whether a list failed because the cluster does not serve the kind, or the user may not read it.
func Unavailable(err error) bool {
	return Absent(err) || Denied(err)
}

// Rejected reports whether the API server turned a request down, so that the same one would fail again.
func Rejected(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		(apierrors.IsInternalError(err) && strings.Contains(err.Error(), "webhook"))
}

// Transient reports whether the same request may well work in a moment.
func Transient(err error) bool {
	var transport *url.Error
	return errors.As(err, &transport) || errors.Is(err, io.ErrUnexpectedEOF) || apierrors.IsConflict(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err) || apierrors.IsInternalError(err)
}

// Explain adds the remedy to the errors that any command may meet.
func Explain(err error) error {
	var transport *url.Error
	switch {
	case meta.IsNoMatchError(err):
		return ErrNotInstalled
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster rejects your credentials (%w); log in again, or choose another --context", err)
	case Denied(err):
		return fmt.Errorf("%w; ask a cluster administrator for that permission", err)
	case errors.As(err, &transport):
		return fmt.Errorf("cannot reach the cluster at %s (%w); check that it is running, and that your kubeconfig and context are right", origin(transport.URL), transport.Err)
	default:
		return err
	}
}

func origin(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	return parsed.Scheme + "://" + parsed.Host
}

// Absent reports whether an object does not exist, or the cluster does not serve its kind.
func Absent(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }
