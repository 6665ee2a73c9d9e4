package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// scalarMismatch says why the value does not fit a plain type, or returns "".
func scalarMismatch(s site, want reflect.Type) string {
	switch zero := reflect.Zero(want); {
	case want.Kind() == reflect.String:
		return stringMismatch(s)
	case want.Kind() == reflect.Bool:
		return boolMismatch(s)
	case zero.CanInt():
		highest := int64(math.MaxInt64) >> (64 - want.Bits())
		return integerMismatch(s, -highest-1, highest)
	case zero.CanUint():
		return integerMismatch(s, 0, int64(math.MaxInt64)>>max(63-want.Bits(), 0))
	case tryDecode(s.value, want) == nil:
		return ""
	case zero.CanFloat():
		return fmt.Sprintf("expected a number, but got %s; write digits without quotes", s.got())
	case want.Kind() == reflect.Slice:
		return fmt.Sprintf("expected base64 text, but got %s; encode it with base64", s.got())
	default:
		return fmt.Sprintf("expected a value of type %s, but got %s", want, s.got())
	}
}

func stringMismatch(s site) string {
	switch s.value.(type) {
	case string:
		return ""
	case map[string]any, []any:
		return fmt.Sprintf("expected a string, but got %s; give one value, in quotes if it holds a colon or brackets", s.got())
	default:
		typed := cmp.Or(s.node.text, fmt.Sprint(s.value))
		return fmt.Sprintf("expected a string, but got %s; quote it: %q", s.got(), clip(typed))
	}
}

func boolMismatch(s site) string {
	if _, isBool := s.value.(bool); isBool {
		return ""
	}
	return fmt.Sprintf("expected a boolean, but got %s; write true or false, without quotes", s.got())
}

func integerMismatch(s site, lowest, highest int64) string {
	outOfRange := fmt.Sprintf("%s is out of range; give one from %d to %d", s.got(), lowest, highest)
	remedy := "write digits only"
	switch value := s.value.(type) {
	case int64:
		if value < lowest || value > highest {
			return outOfRange
		}
		return ""
	case float64:
		if value == math.Trunc(value) {
			return outOfRange
		}
		remedy = "round it"
	case string:
		if _, err := strconv.ParseInt(value, 10, 64); err == nil {
			remedy = "remove the quotes"
		}
	}
	return fmt.Sprintf("expected a whole number, but got %s; %s", s.got(), remedy)
}

// customMismatch says why a type with its own UnmarshalJSON refuses the value, or returns "".
func customMismatch(s site, want reflect.Type) string {
	const badQuantity = "expected a quantity, but got %s; write a number with an optional suffix, such as 2, 500m or 16Gi"
	if want == reflect.TypeFor[resource.Quantity]() && isExtremeQuantity(s.value) {
		return fmt.Sprintf(badQuantity, s.got())
	}
	err := tryDecode(s.value, want)
	if err == nil {
		return ""
	}
	switch want {
	case reflect.TypeFor[resource.Quantity]():
		return fmt.Sprintf(badQuantity, s.got())
	case reflect.TypeFor[metav1.Duration]():
		return fmt.Sprintf("expected a duration, but got %s; write a number with the unit s, m or h, such as 90s or 1h30m", s.got())
	case reflect.TypeFor[metav1.Time]():
		return fmt.Sprintf("expected a time, but got %s; write it like 2026-01-31T09:30:00Z", s.got())
	case reflect.TypeFor[intstr.IntOrString]():
		return fmt.Sprintf("expected a 32-bit whole number or a string, but got %s; write it like 8080, http or 25%%", s.got())
	default:
		return fmt.Sprintf("%s is not a valid %s: %v", s.got(), want.Name(), err)
	}
}

// isExtremeQuantity spots the likes of 1e-999999999, which the parser would work out digit by digit.
func isExtremeQuantity(value any) bool {
	const maxLength, maxExponent = 128, 999
	text, _ := value.(string)
	_, suffix, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "e")
	// A suffix that is no number gives 0, and one out of range the nearest limit.
	exponent, _ := strconv.Atoi(suffix)
	return len(text) > maxLength || exponent > maxExponent || exponent < -maxExponent
}

func tryDecode(value any, into reflect.Type) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, reflect.New(into).Interface())
}
