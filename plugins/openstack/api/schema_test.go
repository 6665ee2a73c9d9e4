package api

import (
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func readCRD(t *testing.T, files fs.FS, kind Kind) (crd apiextensionsv1.CustomResourceDefinition) {
	t.Helper()
	data, err := fs.ReadFile(files, "crds/"+Group+"_"+kind.Resource+".yaml")
	if err := errors.Join(err, yaml.Unmarshal(data, &crd)); err != nil {
		t.Fatal(err)
	}
	return crd
}

// Without a conversion webhook, a field that one version lacks would be lost by a write through it.
func TestVersionsShareOneSchema(t *testing.T) {
	for _, kind := range Kinds() {
		versions := readCRD(t, CRDs, kind).Spec.Versions
		for _, version := range versions {
			if !reflect.DeepEqual(version.Schema, versions[0].Schema) || version.Storage != (version.Name == kind.Version) {
				t.Errorf("%s %s has a schema of its own, or another version is stored than programs use", kind.Kind, version.Name)
			}
		}
	}
}

func TestEveryOriginalFieldIsServed(t *testing.T) {
	const shared = "../../../../shared/data/openstack"
	if _, err := os.Stat(shared); err != nil {
		t.Skip("../shared/data is absent, so the original operator's CRDs are not compared")
	}
	var compare func(path string, theirs, ours apiextensionsv1.JSONSchemaProps)
	compare = func(path string, theirs, ours apiextensionsv1.JSONSchemaProps) {
		if theirs.Type != ours.Type || !reflect.DeepEqual(theirs.Enum, ours.Enum) {
			t.Errorf("%s is %q with %d values, want %q with %d", path, ours.Type, len(ours.Enum), theirs.Type, len(theirs.Enum))
			return
		}
		if ours.XPreserveUnknownFields != nil && *ours.XPreserveUnknownFields {
			return
		}
		for _, name := range ours.Required {
			if !slices.Contains(theirs.Required, name) && name != "spec" && theirs.Properties != nil {
				t.Errorf("%s.%s is required", path, name)
			}
		}
		for name, property := range theirs.Properties {
			// The flat disk fields get their defaults on reading. The original's webhook corrects that of isControlPlane, which here would stay false.
			if onReading := name == "storageAccessMode" || name == "storageVolumeMode" || name == "isControlPlane"; !onReading && property.Default != nil && !reflect.DeepEqual(property.Default, ours.Properties[name].Default) {
				t.Errorf("%s.%s has another default than %s", path, name, property.Default.Raw)
			}
			compare(path+"."+name, property, ours.Properties[name])
		}
		if theirs.Items != nil {
			compare(path+"[]", *theirs.Items.Schema, *ours.Items.Schema)
		}
		if theirs.AdditionalProperties != nil {
			compare(path+".*", *theirs.AdditionalProperties.Schema, *ours.AdditionalProperties.Schema)
		}
	}
	for _, kind := range Kinds() {
		theirs, ours := readCRD(t, os.DirFS(shared), kind).Spec, readCRD(t, CRDs, kind).Spec
		if !reflect.DeepEqual(theirs.Names, ours.Names) || len(theirs.Versions) != len(ours.Versions) {
			t.Fatalf("%s has other names or versions", kind.Kind)
		}
		for i, version := range theirs.Versions {
			compare(kind.Kind+"/"+version.Name, *version.Schema.OpenAPIV3Schema, *ours.Versions[i].Schema.OpenAPIV3Schema)
		}
	}
}
