package view

import (
	"fmt"

	"github.com/kubectl-grove/grove/internal/kube"
)

// PausedFinding tells of an object that reconcilers leave alone. The kind is as kubectl takes it.
func PausedFinding(namespace, kind, name string) Finding {
	return Finding{
		Cause: Held, Subject: kind + " " + name, Detail: "it is annotated " + kube.AnnotationPaused + ", so reconcilers leave it alone",
		Remedy: fmt.Sprintf("kubectl annotate -n %s %s %s %s-", namespace, kind, name, kube.AnnotationPaused),
	}
}

// RefusedFinding is the cause and remedy for a child that the API server has refused.
func RefusedFinding() Finding {
	return Finding{Cause: Refused, Remedy: "correct what the server names; the write is tried again"}
}

// QuotaFinding is the cause and remedy for a minimum that exceeds what is left of a quota, or even all of it.
func QuotaFinding(namespace string, exceedsAll bool) Finding {
	quotas := "see kubectl describe resourcequota -n " + namespace
	if exceedsAll {
		return Finding{Cause: NeverFits, Remedy: "ask for less, or have the quota raised; " + quotas}
	}
	return Finding{Cause: WaitingForQuota, Remedy: "it starts when other pods of the namespace end, or the quota is raised; " + quotas}
}
