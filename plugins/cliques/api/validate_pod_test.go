package api

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestValidatePodSpec(t *testing.T) {
	type (
		env    = []corev1.EnvVar
		ports  = []corev1.ContainerPort
		mounts = []corev1.VolumeMount
	)
	runRules(t, map[string]ruleCase{
		"no container":    {func(d draft) { d.pod.Containers = nil }, "podSpec.containers", "Required"},
		"no name":         {func(d draft) { d.container.Name = "" }, "containers[0].name", "Required"},
		"no image":        {func(d draft) { d.container.Image = "" }, "containers[0].image", "Required"},
		"padded image":    {func(d draft) { d.container.Image = "busybox " }, "image", "white space"},
		"name of an init": {func(d draft) { d.pod.InitContainers = d.pod.Containers }, ".containers[0].name", "Duplicate"},
		"bad variable":    {func(d draft) { d.container.Env = env{{Name: "1X"}} }, "env[0].name", "digit"},
		"blank variable":  {func(d draft) { d.container.Env = env{{}} }, "env[0].name", "Required"},
		"variable twice in an init": {func(d draft) {
			d.pod.InitContainers = []corev1.Container{{Name: "i", Image: "i", Env: env{{Name: "X"}, {Name: "X"}}}}
		}, "initContainers[0].env[1].name", "twice"},
		"no port":        {func(d draft) { d.container.Ports = ports{{Name: "http"}} }, "containerPort", "Required"},
		"high port":      {func(d draft) { d.container.Ports = ports{{ContainerPort: 65536}} }, "containerPort", "65535"},
		"two protocols":  {edit: func(d draft) { d.container.Ports = ports{{ContainerPort: 53}, {ContainerPort: 53, Protocol: "UDP"}} }},
		"port twice":     {func(d draft) { d.container.Ports = ports{{ContainerPort: 53}, {ContainerPort: 53, Protocol: "TCP"}} }, "ports[1].containerPort", "53/TCP"},
		"nameless mount": {func(d draft) { d.container.VolumeMounts = mounts{{MountPath: "/a"}} }, "volumeMounts[0].name", "Required"},
		"pathless mount": {func(d draft) { d.container.VolumeMounts = mounts{{Name: "a"}} }, "mountPath", "Required"},
		"path twice": {func(d draft) {
			d.container.VolumeMounts = mounts{{Name: "a", MountPath: "/a"}, {Name: "b", MountPath: "/a"}}
		}, "volumeMounts[1].mountPath", "Duplicate"},
		"volume twice":   {func(d draft) { d.pod.Volumes = []corev1.Volume{{Name: "a"}, {Name: "a"}} }, "volumes[1].name", "Duplicate"},
		"never restart":  {edit: func(d draft) { d.pod.RestartPolicy = corev1.RestartPolicyNever }},
		"no such policy": {func(d draft) { d.pod.RestartPolicy = "never" }, "restartPolicy", `"Never"`},
	})
}

func TestDevicesAreWholeAndLimited(t *testing.T) {
	gpus := func(request, limit string) func(draft) {
		return func(d draft) {
			list := func(amount string) corev1.ResourceList {
				if amount == "" {
					return nil
				}
				return corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(amount), corev1.ResourceCPU: resource.MustParse("0.5")}
			}
			d.pod.Containers[0].Resources = corev1.ResourceRequirements{Requests: list(request), Limits: list(limit)}
		}
	}
	runRules(t, map[string]ruleCase{
		"a limit alone":   {edit: gpus("", "8")},
		"equal":           {edit: gpus("8", "8")},
		"a request alone": {gpus("8", ""), "requests[nvidia.com/gpu]", "under limits"},
		"unequal":         {gpus("4", "8"), "requests[nvidia.com/gpu]", "equal limit"},
		"a fraction":      {gpus("", "0.5"), "limits[nvidia.com/gpu]", "whole number"},
	})
}
