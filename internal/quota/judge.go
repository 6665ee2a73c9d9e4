package quota

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// AnnotationTicket holds the Cost of a gang that waits for quota. It keeps the
// gang's place in line, whichever process or controller looks next.
const AnnotationTicket = "grove.io/waiting-for-quota"

// Ticket is an older gang's place in line.
type Ticket struct {
	Gang string
	Cost Cost
}

// String encodes the cost for AnnotationTicket.
func (c Cost) String() string {
	encoded, _ := json.Marshal(c) //nolint:errchkjson // maps of quantities always encode
	return string(encoded)
}

// ParseTicket reads AnnotationTicket. It reports false if there is no usable one.
func ParseTicket(gang string, annotations map[string]string) (Ticket, bool) {
	ticket := Ticket{Gang: gang}
	return ticket, json.Unmarshal([]byte(annotations[AnnotationTicket]), &ticket.Cost) == nil
}

// Shortage is why a gang must wait for quota.
type Shortage struct {
	// Never says that the gang exceeds the quota even when nothing else uses it.
	Never   bool
	Message string
}

func (s *Shortage) Error() string { return s.Message }

// Judge returns nil if the cost fits what the quotas have left, once the older
// gangs that fit have had their turn. One that does not fit holds nobody up.
func Judge(quotas []corev1.ResourceQuota, cost Cost, older []Ticket) *Shortage {
	limits, left := Cost{}, Cost{}
	for _, quota := range quotas {
		limits[quota.Name], left[quota.Name] = quota.Spec.Hard, quota.Spec.Hard.DeepCopy()
		left.subtract(Cost{quota.Name: quota.Status.Used})
	}
	if need, have, over := cost.exceeds(limits); over {
		return &Shortage{Never: true, Message: fmt.Sprintf("needs %s, which allows %s in all", need, have)}
	}
	if need, have, over := cost.exceeds(left); over {
		return &Shortage{Message: fmt.Sprintf("needs %s, which has %s left", need, have)}
	}
	var ahead []string
	for _, ticket := range older {
		if _, _, over := ticket.Cost.exceeds(left); !over {
			left.subtract(ticket.Cost)
			ahead = append(ahead, ticket.Gang)
		}
	}
	if need, _, over := cost.exceeds(left); over {
		return &Shortage{Message: fmt.Sprintf("needs %s, whose room goes first to the older gang %s", need, strings.Join(ahead, ", "))}
	}
	return nil
}

func (c Cost) subtract(other Cost) {
	for quota, amounts := range other {
		for name, amount := range amounts {
			if have, limited := c[quota][name]; limited {
				have.Sub(amount)
				if have.Sign() < 0 {
					have.Set(0)
				}
				c[quota][name] = have
			}
		}
	}
}

func (c Cost) exceeds(room Cost) (need, have string, over bool) {
	for _, quota := range slices.Sorted(maps.Keys(c)) {
		for _, name := range slices.Sorted(maps.Keys(c[quota])) {
			amount := c[quota][name]
			if limit, limited := room[quota][name]; limited && amount.Cmp(limit) > 0 {
				return fmt.Sprintf("%s %s of ResourceQuota %s", amount.String(), name, quota), limit.String(), true
			}
		}
	}
	return "", "", false
}

// Exceeded reports whether the API server refused an object because a quota is full.
func Exceeded(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// Freed reports whether a change of a quota may let a waiting gang in.
func Freed(before, after *corev1.ResourceQuota) bool {
	for name, hard := range before.Status.Hard {
		limit, limited := after.Status.Hard[name]
		used := after.Status.Used[name]
		if !limited || limit.Cmp(hard) > 0 || used.Cmp(before.Status.Used[name]) < 0 {
			return true
		}
	}
	return len(after.Status.Used) > len(before.Status.Used)
}
