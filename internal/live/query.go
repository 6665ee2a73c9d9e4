package live

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// form is the Go shape in which a kind is read.
type form int

const (
	typed form = iota
	untyped
	metadataOnly
)

// query picks some objects of one kind. Empty fields pick all.
type query struct {
	kind            schema.GroupVersionKind
	form            form
	namespace, name string
	labels          labels.Selector
	// fields is a selector that only the API server can judge.
	fields string
}

func newQuery(obj runtime.Object, scheme *runtime.Scheme, opts *client.ListOptions) (query, error) {
	kind, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return query{}, err
	}
	if _, isList := obj.(client.ObjectList); isList {
		kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	}
	q := query{kind: kind, namespace: opts.Namespace, labels: labels.Everything()}
	switch obj.(type) {
	case runtime.Unstructured:
		q.form = untyped
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		q.form = metadataOnly
	}
	if opts.LabelSelector != nil {
		q.labels = opts.LabelSelector
	}
	if selector := opts.FieldSelector; selector != nil {
		if name, exact := selector.RequiresExactMatch(metav1.ObjectNameField); exact && len(selector.Requirements()) == 1 {
			q.name = name
		} else {
			q.fields = selector.String()
		}
	}
	return q, nil
}

func (q query) key() string {
	return fmt.Sprintf("%s|%d|%s|%s|%s|%s", q.kind, q.form, q.namespace, q.name, q.labels, q.fields)
}

// covers reports whether q picks everything that other does, and other's share can be told from the rest.
func (q query) covers(other query) bool {
	if q.kind != other.kind || q.form != other.form || q.fields != other.fields ||
		(q.namespace != "" && q.namespace != other.namespace) || (q.name != "" && q.name != other.name) {
		return false
	}
	mine, _ := q.labels.Requirements()
	theirs, _ := other.labels.Requirements()
	return !slices.ContainsFunc(mine, func(r labels.Requirement) bool { return !slices.ContainsFunc(theirs, r.Equal) })
}

// matches ignores the namespace for objects that have none, as the API client does.
func (q query) matches(obj client.Object) bool {
	return (q.namespace == "" || obj.GetNamespace() == "" || q.namespace == obj.GetNamespace()) &&
		(q.name == "" || q.name == obj.GetName()) && q.labels.Matches(labels.Set(obj.GetLabels()))
}

func (q query) options(raw metav1.ListOptions) *client.ListOptions {
	raw.FieldSelector = q.fields
	if q.name != "" {
		raw.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, q.name).String()
	}
	return &client.ListOptions{Namespace: q.namespace, LabelSelector: q.labels, Raw: &raw}
}

// newList makes an empty list of the query's kind and form.
func (q query) newList(scheme *runtime.Scheme) (client.ObjectList, error) {
	kind := q.kind.GroupVersion().WithKind(q.kind.Kind + "List")
	var list client.ObjectList
	switch q.form {
	case untyped:
		list = &unstructured.UnstructuredList{}
	case metadataOnly:
		list = &metav1.PartialObjectMetadataList{}
	case typed:
		made, err := scheme.New(kind)
		if list, _ = made.(client.ObjectList); list == nil {
			return nil, cmp.Or(err, fmt.Errorf("%s is not a list", kind.Kind))
		}
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	return list, nil
}

// blankLike makes an empty list of the same kind.
func blankLike(list client.ObjectList) client.ObjectList {
	blank := reflect.New(reflect.TypeOf(list).Elem()).Interface().(client.ObjectList) //nolint:forcetypeassert // the same type
	blank.GetObjectKind().SetGroupVersionKind(list.GetObjectKind().GroupVersionKind())
	return blank
}
