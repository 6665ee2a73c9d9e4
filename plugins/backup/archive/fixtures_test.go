package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want an error with %q, got %v", words, err)
	}
}

func configMap(t testing.TB, name string) object.Item {
	t.Helper()
	kind := &object.Type{Version: "v1", Resource: "configmaps", Kind: "ConfigMap", Namespaced: true, ShortNames: []string{"cm"}}
	item, err := object.Decode(kind, fmt.Appendf(nil, `{"metadata":{"namespace":"team","name":%q},"data":{"key":"value"},"big":9007199254740993}`, name))
	must(t, err)
	return item
}

// written is a backup of ConfigMaps with these names.
func written(t testing.TB, recipients []age.Recipient, names ...string) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := NewWriter(&file, Header{Series: "team", CreatedAt: time.Unix(1_800_000_000, 0)}, recipients)
	must(t, err)
	for _, name := range names {
		must(t, w.Add(configMap(t, name)))
	}
	_, err = w.Close(nil)
	must(t, err)
	return file.Bytes()
}

type member struct {
	tar.Header
	content string
}

func regular(name, content string) member {
	return member{tar.Header{Typeflag: tar.TypeReg, Name: name}, content}
}

func unpack(t testing.TB, file []byte) []member {
	t.Helper()
	zip, err := gzip.NewReader(bytes.NewReader(file))
	must(t, err)
	var members []member
	for entries := tar.NewReader(zip); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		content, err := io.ReadAll(entries)
		must(t, err)
		members = append(members, member{*header, string(content)})
	}
}

func tarOf(t testing.TB, members []member) []byte {
	t.Helper()
	var plain bytes.Buffer
	entries := tar.NewWriter(&plain)
	for _, m := range members {
		m.Size = int64(len(m.content))
		must(t, entries.WriteHeader(&m.Header))
		_, err := io.WriteString(entries, m.content)
		must(t, err)
	}
	must(t, entries.Close())
	return plain.Bytes()
}

func gzipped(t testing.TB, plain []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	zip, err := gzip.NewWriterLevel(&file, gzip.NoCompression)
	must(t, err)
	_, err = zip.Write(plain)
	must(t, errors.Join(err, zip.Close()))
	return file.Bytes()
}

func pack(t testing.TB, members []member) []byte { return gzipped(t, tarOf(t, members)) }

// open returns the objects of a file as text, in its order.
func open(t testing.TB, file []byte, keys Keys) (objects []string, summary *Summary, err error) {
	summary, err = Read(t.Context(), bytes.NewReader(file), keys, func(item object.Item, data []byte) error {
		objects = append(objects, item.Ref().String()+" "+string(data))
		return nil
	})
	return objects, summary, err
}

func veleroMembers() []member {
	const (
		namespace = `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"cluster"}}`
		scaler    = `{"apiVersion":"autoscaling/%s","kind":"HorizontalPodAutoscaler","metadata":{"namespace":"cluster","name":"web.json"}}`
		role      = `{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"ClusterRole","metadata":{"name":"a:b.c"}}`
		scalers   = "resources/horizontalpodautoscalers.autoscaling/"
	)
	return []member{
		regular("metadata/version", "1.1.0\n"),
		regular("resources/namespaces/v1-preferredversion/cluster/cluster.json", namespace),
		regular("resources/namespaces/cluster/cluster.json", namespace),
		regular(scalers+"v1/namespaces/cluster/web.json.json", fmt.Sprintf(scaler, "v1")),
		regular(scalers+"namespaces/cluster/web.json.json", fmt.Sprintf(scaler, "v2")),
		regular(scalers+"v2-preferredversion/namespaces/cluster/web.json.json", fmt.Sprintf(scaler, "v2")),
		regular("resources/clusterroles.rbac.authorization.k8s.io/cluster/a:b.c.json", role),
	}
}
