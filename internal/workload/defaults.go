package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// serverDefaults completes templates with what the API server adds to a pod: its priority, default
// requests, tolerations and sidecars. Under a quota admission decides from the templates alone.
type serverDefaults struct {
	env engine.Env
	// tried holds the outcome for each template in this pass.
	tried map[string]trial
}

type trial struct {
	template gangapi.PodTemplate
	err      error
}

// complete takes their template from the pod sets whose pods the server refuses, so that nothing is kept for them.
func (d *serverDefaults) complete(ctx context.Context, g *Gang, spec *gangapi.PodGangSpec) error {
	var errs []error
	for i := range g.PodSets {
		set, group := &g.PodSets[i], &spec.PodGroups[i]
		if len(set.Missing) == 0 || set.NewPod == nil {
			continue
		}
		template := spec.Template(group.PodTemplate)
		t, known := d.tried[template.Name]
		if !known {
			t.template, t.err = d.try(ctx, *template, set.NewPod(set.Missing[0]))
			d.tried[template.Name], errs = t, append(errs, t.err)
		}
		if *template = t.template; kube.Rejected(t.err) {
			group.PodTemplate = ""
		}
	}
	return errors.Join(errs...)
}

// try creates the pod as a dry run, which a full quota refuses like any other.
func (d *serverDefaults) try(ctx context.Context, template gangapi.PodTemplate, pod *corev1.Pod) (gangapi.PodTemplate, error) {
	switch err := d.env.Client.Create(ctx, pod, client.DryRunAll); {
	case quota.Exceeded(err) && template.Spec.Priority == nil:
		return d.estimate(ctx, template, pod.Namespace)
	case quota.Exceeded(err):
		return template, nil
	case err != nil:
		return template, kube.Refused("create", pod, err)
	}
	admitted := templateOf(pod)
	if strings.HasSuffix(template.Name, requestsOnlySuffix) {
		admitted = requestsOnly(admitted)
	}
	// A webhook may give each pod a label of its own, which would rewrite the gang on every pass.
	admitted.Name, admitted.Labels = template.Name, template.Labels
	return admitted, nil
}

// estimate applies the PriorityClass and the LimitRanges, which decide a pod's place in line and most of its cost.
func (d *serverDefaults) estimate(ctx context.Context, template gangapi.PodTemplate, namespace string) (gangapi.PodTemplate, error) {
	var classes schedulingv1.PriorityClassList
	var ranges corev1.LimitRangeList
	if err := errors.Join(d.env.Live.List(ctx, &classes), d.env.Live.List(ctx, &ranges, client.InNamespace(namespace))); err != nil {
		return template, fmt.Errorf("read the defaults of pods in %s: %w", namespace, err)
	}
	template = *template.DeepCopy()
	spec := &template.Spec
	template.Estimated, spec.Priority = true, new(int32)
	for _, class := range classes.Items {
		if class.Name == spec.PriorityClassName || spec.PriorityClassName == "" && class.GlobalDefault {
			spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &class.Value, class.PreemptionPolicy
		}
	}
	for _, limitRange := range ranges.Items {
		for _, limit := range limitRange.Spec.Limits {
			for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
				for i := range containers {
					if r := &containers[i].Resources; limit.Type == corev1.LimitTypeContainer {
						r.Limits, r.Requests = withDefaults(r.Limits, limit.Default), withDefaults(r.Requests, limit.DefaultRequest)
					}
				}
			}
		}
	}
	return template, nil
}
