package cliques

import (
	"context"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// optionSharedNamespaces is the administrator's consent. The agent may read every
// namespace's templates, and a claim shows its template's spec to whoever wrote the set.
const optionSharedNamespaces = "cliques.claim-template-namespaces"

// convergeClaims copies an external template's spec once, when its claim is created.
func (p *pass) convergeClaims(ctx context.Context) error {
	claims := p.WantedClaims()
	specs := map[client.ObjectKey]*resourcev1.ResourceClaimSpec{}
	for _, claim := range claims {
		if key := claim.External; key.Name != "" && p.Observed.Claims[claim.Name] == nil && specs[key] == nil {
			spec, err := p.readClaimTemplate(ctx, p.Set.Namespace, key)
			if err != nil {
				return err
			}
			specs[key] = spec
		}
	}
	// The replicas that are not laid out have such copies too.
	replicasEach := int64(max(len(p.Summaries)/max(len(p.Replicas), 1), 1))
	wanted := make([]*resourcev1.ResourceClaim, len(claims))
	for i, claim := range claims {
		// The layout could not estimate these, and only a new one adds to the estimate.
		if claim.External.Name != "" && len(specs) > 0 {
			spec := specs[claim.External]
			if live := p.Observed.Claims[claim.Name]; live != nil {
				spec = &live.Spec
			}
			if err := p.AddMemory(replicasEach * kube.Copies * kube.SizeOf(spec)); err != nil {
				return plan.ClaimProblem(api.ReasonNotAllowed, fmt.Sprintf("with its copies of ResourceClaimTemplate %s, %v", claim.External, err))
			}
			claim.Spec = *spec.DeepCopy()
		}
		wanted[i] = claim.ResourceClaim
	}
	if len(specs) > 0 {
		if err := reserve(ctx, p.env, p.Layout); err != nil {
			return plan.ClaimProblem(workload.ReasonWaitingForMemory, "with its copies of ResourceClaimTemplates, "+err.Error())
		}
	}
	return kube.Converge(ctx, p.env.Client, p.Observed.Claims, wanted, plan.UpdateClaim)
}

func (p *pass) readClaimTemplate(ctx context.Context, namespace string, key client.ObjectKey) (*resourcev1.ResourceClaimSpec, error) {
	// Before the read, so that the answer does not tell whether the template exists.
	if key.Namespace != namespace && !engine.Namespaces(p.env.Options[optionSharedNamespaces]).Has(key.Namespace) {
		return nil, plan.ClaimProblem(api.ReasonNotAllowed, fmt.Sprintf(
			"ResourceClaimTemplate %s, which resourceSharing names, is in a namespace that is not shared; copy it into namespace %s, or have an administrator add %s to the option %s",
			key, namespace, key.Namespace, optionSharedNamespaces))
	}
	var template resourcev1.ResourceClaimTemplate
	switch err := p.env.Live.Get(ctx, key, &template); {
	case apierrors.IsNotFound(err):
		return nil, plan.ClaimProblem(api.ReasonMissingReference, fmt.Sprintf("ResourceClaimTemplate %s, which resourceSharing names, does not exist", key))
	case err != nil:
		return nil, fmt.Errorf("read ResourceClaimTemplate %s: %w", key, err)
	}
	return &template.Spec.Spec, nil
}
