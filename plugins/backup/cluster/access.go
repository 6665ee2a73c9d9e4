package cluster

import (
	"context"
	"encoding/json"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

// MayCreate asks whether the user may create objects of a kind in a namespace.
func (c *Client) MayCreate(ctx context.Context, t *object.Type, namespace string) (bool, error) {
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: "create", Group: t.Group, Resource: t.Resource, Namespace: namespace}
	body, err := json.Marshal(review)
	if err != nil {
		return false, err
	}
	reviews := &object.Type{Group: authorizationv1.GroupName, Version: "v1", Resource: "selfsubjectaccessreviews"}
	data, err := answer(c.request("POST", reviews, "").SetHeader("Content-Type", "application/json").Body(body).Do(ctx))
	if err == nil {
		err = json.Unmarshal(data, &review)
	}
	return review.Status.Allowed, err
}
