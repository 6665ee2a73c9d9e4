package cliques

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// optionSharedNamespaces is the administrator's consent. The agent may read every
// namespace's templates, and a claim shows its template's spec to whoever wrote the set.
const optionSharedNamespaces = "cliques.claim-template-namespaces"

// convergeClaims copies an external template's spec once, when its claim is created.
func (r *reconciler) convergeClaims(ctx context.Context, l *plan.Layout) error {
	claims := l.WantedClaims()
	specs := map[client.ObjectKey]*resourcev1.ResourceClaimSpec{}
	for _, claim := range claims {
		if key := claim.External; key.Name != "" && l.Observed.Claims[claim.Name] == nil && specs[key] == nil {
			spec, err := r.readClaimTemplate(ctx, l.Set.Namespace, key)
			if err != nil {
				return err
			}
			specs[key] = spec
		}
	}
	wanted := make([]*resourcev1.ResourceClaim, len(claims))
	for i, claim := range claims {
		// The layout could not weigh these, and only a new one adds to the weight.
		if claim.External.Name != "" && len(specs) > 0 {
			spec := specs[claim.External]
			if live := l.Observed.Claims[claim.Name]; live != nil {
				spec = &live.Spec
			}
			if err := l.Carry(kube.Copies * kube.Weigh(spec)); err != nil {
				return fmt.Errorf("with its copies of ResourceClaimTemplate %s, %w", claim.External, err)
			}
			claim.Spec = *spec.DeepCopy()
		}
		wanted[i] = claim.ResourceClaim
	}
	return kube.Converge(ctx, r.env.Client, l.Observed.Claims, wanted, plan.UpdateClaim)
}

func (r *reconciler) readClaimTemplate(ctx context.Context, namespace string, key client.ObjectKey) (*resourcev1.ResourceClaimSpec, error) {
	// Before the read, so that the answer does not tell whether the template exists.
	if key.Namespace != namespace && !engine.Namespaces(r.env.Options[optionSharedNamespaces]).Has(key.Namespace) {
		return nil, fmt.Errorf("ResourceClaimTemplate %s, which resourceSharing names, %w; copy it into namespace %s, or have an administrator add %s to the option %s",
			key, plan.ErrNotShared, namespace, key.Namespace, optionSharedNamespaces)
	}
	var template resourcev1.ResourceClaimTemplate
	switch err := r.env.Live.Get(ctx, key, &template); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("ResourceClaimTemplate %s, which resourceSharing names, %w", key, plan.ErrMissing)
	case err != nil:
		return nil, fmt.Errorf("read ResourceClaimTemplate %s: %w", key, err)
	}
	return &template.Spec.Spec, nil
}
