package lister

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func somePods() *corev1.PodList {
	managed := metav1.ManagedFieldsEntry{Manager: "a", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{}}`)}
	return &corev1.PodList{
		ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "next", RemainingItemCount: ptr.To[int64](3)},
		Items: []corev1.Pod{
			{ObjectMeta: metav1.ObjectMeta{Name: "one", ManagedFields: []metav1.ManagedFieldsEntry{managed}}, Spec: corev1.PodSpec{NodeName: "n1"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "two", Annotations: map[string]string{"long": strings.Repeat("é", 5000)}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "three"}, Status: corev1.PodStatus{Phase: corev1.PodRunning}},
		},
	}
}

func encoded(t *testing.T, list *corev1.PodList) []byte {
	data, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), list)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAListIsDecodedAsItWasEncoded(t *testing.T) {
	for _, want := range []*corev1.PodList{somePods(), {}} {
		got := somePods()
		if err := decode(bytes.NewReader(encoded(t, want)), got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%v\n%s", err, cmp.Diff(want, got))
		}
	}
}

func TestAServerMayAnswerInJSON(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		if err := json.NewEncoder(w).Encode(somePods()); err != nil {
			t.Error(err)
		}
	}))
	defer server.Close()
	c, err := New(&rest.Config{Host: server.URL}, client.Options{Mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)})
	if err != nil {
		t.Fatal(err)
	}
	var got corev1.PodList
	if err := c.List(t.Context(), &got); err != nil || !cmp.Equal(got.Items, somePods().Items) {
		t.Errorf("%v\n%s", err, cmp.Diff(somePods().Items, got.Items))
	}
}

func TestAResponseThatIsCutShortIsNoShorterList(t *testing.T) {
	list := somePods()
	delete(list.Items[1].Annotations, "long")
	data := encoded(t, list)
	for size := range len(data) {
		var got corev1.PodList
		if err := decode(bytes.NewReader(data[:size]), &got); err == nil && len(got.Items) != len(list.Items) {
			t.Fatalf("%d of %d bytes gave %d pods and no error", size, len(data), len(got.Items))
		}
	}
}

func TestWhatIsNoListIsRefused(t *testing.T) {
	for _, body := range []string{
		"<html>Sign in</html>", protobufMagic + "\x08\x01", protobufMagic + "\x12\xff\xff\xff\xff\x7f\x12\xff\xff\xff\xff\x0f", protobufMagic + "\x12\x05\x12\x03\x0a\x01\xff",
	} {
		if err := decode(strings.NewReader(body), &corev1.PodList{}); err == nil {
			t.Errorf("%q was accepted", body)
		}
	}
}
