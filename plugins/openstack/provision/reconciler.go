// Package provision reconciles ProvisionServer: a pod of Grove's agent on a node's network, which serves one image.
package provision

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

// Rules is what the controller does outside this API, besides ConfigMaps, pods and accounts.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule(appsv1.GroupName, "deployments", "list watch create patch get"),
		kube.Rule(foreign.Provisioning().Group, foreign.Provisioning().Resource, "list watch"),
	}
}

// Controller returns the controller.
func Controller(env engine.Env) engine.Controller {
	return director.Reconciler[*api.OpenStackProvisionServer]{
		Kind: &api.OpenStackProvisionServer{}, Sync: sync,
		Follows: []director.Follow{
			director.ChildrenOf(&api.OpenStackProvisionServer{}, appsv1.SchemeGroupVersion.WithResource("deployments")),
			director.Children(corev1.SchemeGroupVersion.WithResource("pods")),
			director.Children(corev1.SchemeGroupVersion.WithResource("configmaps")),
			director.Pool(foreign.Provisioning().GroupVersionResource, ""),
		},
	}.Controller(env)
}

func sync(ctx context.Context, p *director.Pass, server *api.OpenStackProvisionServer) (director.Verdict, error) {
	server.Status.LocalImageURL = ""
	if err := refuseTakenPort(ctx, p, server); err != nil {
		return director.Verdict{}, err
	}
	iface, err := provisioningInterface(ctx, p, server)
	if err != nil {
		return director.Verdict{}, err
	}
	if name := server.Spec.CAConfigMap; name != "" {
		if err := p.Need(ctx, &corev1.ConfigMap{ObjectMeta: p.Meta(name)}); err != nil {
			return director.Verdict{}, err
		}
	}
	if err := p.Account(ctx, accountName(server), false, kube.Rule(api.Group, api.KindOf(server).Resource+"/status", "patch", server.Name)); err != nil {
		return director.Verdict{}, err
	}
	if _, err := director.Own(ctx, p, &corev1.ConfigMap{ObjectMeta: p.Meta(configName(server))}, func(config *corev1.ConfigMap) {
		config.Data = settings(server)
	}); err != nil {
		return director.Verdict{}, err
	}
	template := podTemplate(server, p.AgentImage, iface, p.OwnerLabels())
	hash := template.Annotations[director.AnnotationHash]
	deployment, err := director.Own(ctx, p, &appsv1.Deployment{ObjectMeta: p.Meta(server.Name)}, func(d *appsv1.Deployment) {
		if d.Spec.Replicas = ptr.To[int32](1); d.Spec.Template.Annotations[director.AnnotationHash] != hash {
			d.Spec.Selector, d.Spec.Template = &metav1.LabelSelector{MatchLabels: selector(server)}, template
			d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		}
	})
	if err != nil {
		return director.Verdict{}, err
	}

	var pods corev1.PodList
	if err := p.Live.List(ctx, &pods, client.InNamespace(server.Namespace), p.Mine()); err != nil {
		return director.Verdict{}, err
	}
	current := slices.DeleteFunc(kube.Pointers(pods.Items), func(pod *corev1.Pod) bool {
		return kube.Deleting(pod) || pod.Annotations[director.AnnotationHash] != hash || pod.Status.Phase == corev1.PodFailed
	})
	return judge(server, deployment, current), nil
}

func judge(server *api.OpenStackProvisionServer, deployment *appsv1.Deployment, pods []*corev1.Pod) director.Verdict {
	if len(pods) == 0 {
		for _, c := range deployment.Status.Conditions {
			if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
				return director.In(api.Error, "PodRefused", "%s", c.Message)
			}
		}
		return director.In(api.Provisioning, "PodMissing", "Deployment %s has no pod yet", deployment.Name)
	}
	pod := pods[0]
	for _, c := range kube.ContainerStatuses(pod) {
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 && !c.Ready {
			lines := strings.Split(strings.TrimSpace(ended.Message), "\n")
			return director.In(api.Error, "ContainerFailed", "container %s of pod %s failed: %s", c.Name, pod.Name, cmp.Or(lines[len(lines)-1], ended.Reason))
		}
	}
	address, known := api.ParseIP(server.Status.ProvisionIP)
	switch {
	case pod.Status.Phase != corev1.PodRunning:
		return director.In(api.Provisioning, "PodPending", "pod %s is not running yet; it first downloads the image", pod.Name)
	// The pod becomes ready once it has reported its address, which until then may be its predecessor's.
	case !known || !kube.PodReady(pod):
		return director.In(api.Provisioning, "AddressUnknown", "pod %s has not yet reported its address", pod.Name)
	}
	name, _ := api.ImageName(server.Spec.BaseImageURL) // the spec is valid
	image := url.URL{Scheme: "http", Host: net.JoinHostPort(address.String(), strconv.Itoa(int(server.Spec.Port))), Path: api.ImagePath(name)}
	server.Status.LocalImageURL = image.String()
	return director.In(api.Provisioned, "OpenStackProvisionServerCondReasonProvisioned", "serving %s", server.Status.LocalImageURL)
}

// refuseTakenPort leaves a port to the server that runs on it, or else to the older.
func refuseTakenPort(ctx context.Context, p *director.Pass, server *api.OpenStackProvisionServer) error {
	others, err := director.List(ctx, p.Client, server, server.Namespace)
	if err != nil {
		return err
	}
	var deployments appsv1.DeploymentList
	if err := p.Live.List(ctx, &deployments, client.InNamespace(server.Namespace), client.MatchingLabels{api.LabelController: api.KindOf(server).Controller}); err != nil {
		return err
	}
	runsThere := func(s *api.OpenStackProvisionServer) bool {
		return slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool {
			return api.Owns(s, &d) && slices.ContainsFunc(d.Spec.Template.Spec.Containers[0].Ports, func(port corev1.ContainerPort) bool {
				return port.ContainerPort == server.Spec.Port
			})
		})
	}
	for _, other := range others {
		if other.Name != server.Name && other.Spec.Port == server.Spec.Port && director.Precedes(other, server, runsThere) {
			return director.Refuse("PortTaken", "port %d is already used by ProvisionServer %s; choose another", server.Spec.Port, other.Name)
		}
	}
	return nil
}

// provisioningInterface is empty where the node's own address is to be used. Only OpenShift has a Provisioning.
func provisioningInterface(ctx context.Context, p *director.Pass, server *api.OpenStackProvisionServer) (string, error) {
	if server.Spec.Interface != "" {
		return server.Spec.Interface, nil
	}
	config, err := foreign.Provisioning().Read(ctx, p.Live, "", "provisioning-configuration")
	if err != nil && !foreign.NotServed(err) {
		return "", err
	}
	return foreign.Text(config, "spec", "provisioningInterface"), nil
}
