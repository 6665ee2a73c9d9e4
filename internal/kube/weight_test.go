package kube

import (
	"strconv"
	"strings"
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestWeighFindsWhatIsNested(t *testing.T) {
	const many = 1000
	long := strings.Repeat("x", many)
	selector := map[string]string{}
	for i := range many {
		selector[strconv.Itoa(i)] = ""
	}
	for name, tc := range map[string]struct {
		spec  corev1.PodSpec
		least uintptr
	}{
		"a text in a list":        {corev1.PodSpec{Containers: []corev1.Container{{Args: []string{long}}}}, many},
		"a text behind a pointer": {corev1.PodSpec{RuntimeClassName: &long}, many},
		"a text in a map":         {corev1.PodSpec{NodeSelector: map[string]string{"a": long}}, many},
		"many empty structs":      {corev1.PodSpec{Volumes: make([]corev1.Volume, many)}, many * unsafe.Sizeof(corev1.Volume{})},
		"many entries":            {corev1.PodSpec{NodeSelector: selector}, many * 2 * unsafe.Sizeof("")},
	} {
		if got := uintptr(SizeOf(tc.spec) - SizeOf(corev1.PodSpec{})); got < tc.least || got > 3*tc.least {
			t.Errorf("%s adds %d bytes, want %d to %d", name, got, tc.least, 3*tc.least)
		}
	}
}

func TestFirstErrorsKeepsTheFirstFew(t *testing.T) {
	var errs field.ErrorList
	if err := FirstErrors(errs); err != nil {
		t.Errorf("no errors gave %v", err)
	}
	for i := range 1000 {
		errs = append(errs, field.Required(field.NewPath("a").Index(i), ""))
	}
	if got := FirstErrors(errs).Error(); !strings.Contains(got, "a[0]") || strings.Count(got, "Required") != maxFieldErrors {
		t.Errorf("got %s", got)
	}
}
