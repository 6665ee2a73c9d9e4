package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

const (
	node = "worker"
	// byHand in a name keeps the players off a policy or a provision server.
	byHand = "manual"
	// brokenPort is one that NMState fails to configure.
	brokenPort  = "nosuch0"
	provisionIP = "192.0.2.10"
	actions     = "subresources.kubevirt.io"
)

// players do what the other projects' controllers would.
type players struct {
	virtAPI *httptest.Server
	stop    context.CancelFunc

	mu sync.Mutex
	// deeds counts what has been done to each object, as in "start ns/name".
	deeds map[string]int
}

func (p *players) did(deed string, obj client.Object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deeds[deed+" "+obj.GetNamespace()+"/"+obj.GetName()]++
}

func (p *players) count(deed, namespace, name string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.deeds[deed+" "+namespace+"/"+name]
}

func newPlayers(ctx context.Context) (*players, error) {
	p := &players{deeds: map[string]int{}, stop: func() {}}
	// KubeVirt's actions are an aggregated API, and so are these.
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /apis/"+actions+"/v1/namespaces/{namespace}/virtualmachines/{name}/start", p.startMachine)
	mux.HandleFunc("GET /apis/"+actions+"/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"%s/v1","resources":[{"name":"virtualmachines/start","namespaced":true,"verbs":[]}]}`, actions)
	})
	p.virtAPI = httptest.NewTLSServer(mux)
	_, port, _ := net.SplitHostPort(p.virtAPI.Listener.Addr().String())
	return p, errors.Join(
		suite.client.Create(ctx, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "virt-api"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1"},
		}),
		suite.client.Create(ctx, object(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s}, spec: {
			group: %[1]s, version: v1, groupPriorityMinimum: 1000, versionPriority: 1, insecureSkipTLSVerify: true,
			service: {namespace: default, name: virt-api, port: %[2]s}}}`, actions, port)),
		suite.client.Create(ctx, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: node, Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"}}, Spec: corev1.NodeSpec{Unschedulable: true},
		}),
		p.arrive(ctx),
	)
}

func (p *players) close() {
	p.stop()
	p.virtAPI.CloseClientConnections()
	p.virtAPI.Close()
}

func foreignKinds() []foreign.Kind {
	return []foreign.Kind{
		foreign.NodePolicy(), foreign.AttachmentDefinition(), foreign.SRIOVNetwork(), foreign.SRIOVPolicy(),
		foreign.VirtualMachine(), foreign.VirtualMachineInstance(), foreign.DataVolume(), foreign.BareMetalHost(),
	}
}

func crdOf(kind foreign.Kind) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if suite.shared && kind != foreign.Provisioning() && kind != foreign.VirtualMachineInstance() {
		data, err := os.ReadFile(fmt.Sprintf("%s/foreign-crds/%s_%s.yaml", sharedData, kind.Group, kind.Resource))
		return crd, errors.Join(err, yaml.Unmarshal(data, crd))
	}
	crd.Name = kind.GroupResource().String()
	crd.Spec = apiextensionsv1.CustomResourceDefinitionSpec{
		Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: kind.Resource, Kind: kind.Name},
		Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
			Name: kind.Version, Served: true, Storage: true,
			Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
			Schema:       &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: ptr.To(true)}},
		}},
	}
	if kind == foreign.NodePolicy() || kind == foreign.Provisioning() {
		crd.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	return crd, nil
}

func installCRD(ctx context.Context, kind foreign.Kind) error {
	crd, err := crdOf(kind)
	if err == nil {
		err = client.IgnoreAlreadyExists(suite.client.Create(ctx, crd))
	}
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, tick, patience, true, func(ctx context.Context) (bool, error) {
		_, err := kind.List(ctx, suite.client, client.Limit(1))
		return err == nil, nil
	})
}

// arrive installs the CRDs that are missing, and starts the controllers afresh.
func (p *players) arrive(ctx context.Context) error {
	for _, kind := range foreignKinds() {
		if err := installCRD(ctx, kind); err != nil {
			return fmt.Errorf("install %s: %w", kind.Name, err)
		}
	}
	p.stop()
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(suite.Config), 0)
	for resource, play := range map[schema.GroupVersionResource]func(context.Context, *unstructured.Unstructured) error{
		foreign.NodePolicy().GroupVersionResource:      p.playNMState,
		foreign.BareMetalHost().GroupVersionResource:   p.playMetal3,
		corev1.SchemeGroupVersion.WithResource("pods"): playPod,
	} {
		handle := func(event any) {
			obj, _ := event.(*unstructured.Unstructured)
			// A conflict means that a later event is on its way.
			if err := play(ctx, obj.DeepCopy()); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
				fmt.Fprintf(os.Stderr, "the player of %s failed: %v\n", obj.GetName(), err)
			}
		}
		if _, err := factory.ForResource(resource).Informer().AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: handle, UpdateFunc: func(_, event any) { handle(event) },
		}); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	return nil
}

func setStatus(ctx context.Context, obj client.Object, status foreign.Fields) error {
	patch := foreign.Fields{"status": status}
	if version := obj.GetResourceVersion(); version != "" {
		patch["metadata"] = foreign.Fields{"resourceVersion": version}
	}
	data, err := json.Marshal(patch)
	return errors.Join(err, suite.client.Status().Patch(ctx, obj, client.RawPatch(types.MergePatchType, data)))
}

func policyStatus(kind, reason, message string, at time.Time) foreign.Fields {
	return foreign.Fields{"conditions": []foreign.Fields{
		{"type": "Progressing", "status": "False"},
		{"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": metav1.NewTime(at)},
	}}
}

func (p *players) playNMState(ctx context.Context, policy *unstructured.Unstructured) error {
	message, now := fmt.Sprintf("generation %d;", policy.GetGeneration()), time.Now()
	if strings.Contains(policy.GetName(), byHand) || strings.Contains(fmt.Sprint(policy.Object["status"]), message) {
		return nil
	}
	spec := fmt.Sprint(policy.Object["spec"])
	if deleted := policy.GetDeletionTimestamp(); deleted != nil {
		if now = deleted.Add(time.Second); !strings.Contains(spec, "state:up") {
			p.did("tear down", policy)
		}
	} else if strings.Contains(spec, brokenPort) {
		return setStatus(ctx, policy, policyStatus("Degraded", "FailedToConfigure", message+" no port "+brokenPort, now))
	}
	return setStatus(ctx, policy, policyStatus("Available", "SuccessfullyConfigured", message, now))
}

func (p *players) playMetal3(ctx context.Context, host *unstructured.Unstructured) error {
	var next string
	switch state, image := foreign.Text(host, "status", "provisioning", "state"), foreign.Text(host, "spec", "image", "url"); {
	case state == "available" && image != "" && foreign.Flag(host, "spec", "online"):
		next = "provisioned"
	case state == "provisioned" && image != foreign.Text(host, "status", "provisioning", "image", "url"):
		next = "deprovisioning"
		p.did("wipe", host)
	case state == "deprovisioning":
		next = "available"
	default:
		return nil
	}
	return setStatus(ctx, host, foreign.Fields{"provisioning": foreign.Fields{"state": next, "image": foreign.Fields{"url": foreign.Text(host, "spec", "image", "url")}}})
}

// playPod binds our pods, whose volumes nothing here provides, and reports the address of a provision server.
func playPod(ctx context.Context, pod *unstructured.Unstructured) error {
	labels, meta := pod.GetLabels(), metav1.ObjectMeta{Namespace: pod.GetNamespace(), Name: pod.GetName()}
	if labels[api.LabelController] == "" || foreign.Text(pod, "spec", "nodeName") != "" || pod.GetDeletionTimestamp() != nil {
		return nil
	}
	// A test ends a Job's pod itself, which kwok would do at once.
	if labels[api.LabelController] == "osp-openstackconfiggenerator" || labels[api.LabelController] == "osp-openstackdeploy" {
		return nil
	}
	if name := labels[api.LabelName]; labels[api.LabelController] == "osp-provisionserver" && !strings.Contains(name, byHand) {
		server := &api.OpenStackProvisionServer{ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: name}}
		if err := setStatus(ctx, server, foreign.Fields{"provisionIp": provisionIP}); err != nil {
			return err
		}
	}
	return suite.client.SubResource("binding").Create(ctx, &corev1.Pod{ObjectMeta: meta}, &corev1.Binding{ObjectMeta: meta, Target: corev1.ObjectReference{Name: node}})
}

func (p *players) startMachine(w http.ResponseWriter, r *http.Request) {
	ctx := context.WithoutCancel(r.Context())
	vm := foreign.VirtualMachine().New(r.PathValue("namespace"), r.PathValue("name"))
	if err := suite.client.Get(ctx, client.ObjectKeyFromObject(vm), vm); err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	p.did("ask to start", vm)
	if foreign.Flag(vm, "status", "created") {
		http.Error(w, "it is running", http.StatusConflict)
		return
	}
	if err := setStatus(ctx, vm, foreign.Fields{"created": true, "ready": true}); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}
