package install

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
	"github.com/kubectl-grove/grove/internal/version"
)

// OldestKubernetes is the first version that Grove supports.
const OldestKubernetes = "1.34"

// Verdict grades one check.
type Verdict string

// The verdicts. Only Fail makes the command fail.
const (
	OK   Verdict = "ok"
	Warn Verdict = "warn"
	Fail Verdict = "FAIL"
)

// Result is one thing that was checked.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	// Fix is empty for OK.
	Fix string `json:"fix,omitempty"`
}

type checker struct {
	client  client.Client
	results []Result
	// reinstall is the command that repairs the installation without changing its kind.
	reinstall string
	// helm says that it is Helm's.
	helm bool
}

// reinstallWith is reinstall with one more setting, as a flag of install or as a value of the chart.
func (c *checker) reinstallWith(flag, value string) string {
	if c.helm {
		return c.reinstall + " --set " + value
	}
	return c.reinstall + " " + flag
}

func (c *checker) add(verdict Verdict, fix, format string, args ...any) {
	c.results = append(c.results, Result{verdict, fmt.Sprintf(format, args...), fix})
}

// failed records an error of the check itself, and reports whether there was one.
func (c *checker) failed(err error) bool {
	if kube.Denied(err) {
		c.add(Fail, askAdministrator+"run kubectl grove check", "could not check: %v", err)
	} else if err != nil {
		c.add(Fail, "correct that, and run kubectl grove check again", "could not check: %v", err)
	}
	return err != nil
}

// Check examines an installation, and goes on after a failure so that one run names them all.
// For a user who may not read the installation, it examines the use of one namespace.
func Check(ctx context.Context, c client.Client, all []engine.Plugin, serverVersion, namespace string, now time.Time) []Result {
	check := &checker{client: c, reinstall: "kubectl grove install"}
	if server, err := utilversion.ParseGeneric(serverVersion); err == nil && server.LessThan(utilversion.MustParseGeneric(OldestKubernetes)) {
		check.add(Fail, "upgrade the cluster", "Kubernetes %s is older than %s, the oldest that Grove supports", serverVersion, OldestKubernetes)
	} else {
		check.add(OK, "", "Kubernetes %s", serverVersion)
	}
	var survey Survey
	settings, err := ReadSettings(ctx, c)
	if err == nil {
		survey, err = SurveyCRDs(ctx, c, settings.Enabled(all))
	}
	if kube.Denied(err) {
		check.tenant(ctx, all, namespace, now)
		return check.results
	}
	if check.failed(err) {
		return check.results
	}
	if check.helm = settings.HelmRelease != ""; check.helm {
		check.reinstall = settings.HelmUpgrade()
		check.add(OK, "", "the Helm release %s manages this installation", settings.HelmRelease)
	} else if settings.Agents == 0 {
		check.reinstall += " --no-agent"
	}
	for _, off := range survey.Off {
		check.add(Warn, "none is needed if that operator is meant to run these kinds", "%s", off)
	}
	for _, yielded := range survey.Yielded {
		check.add(OK, "", "%s", yielded)
	}
	if settings.Version == "" && len(survey.Missing) > 0 {
		check.add(Fail, check.reinstall, "Grove is not installed: CRDs %s are missing", strings.Join(survey.Missing, ", "))
		return check.results
	}
	if settings.Version != "" && settings.Version != version.String() {
		check.add(Warn, "upgrade the plugin if it is the older, and otherwise run "+check.reinstall, "the cluster has Grove %s, and this plugin is %s", settings.Version, version.String())
	}
	check.adapt(ctx, all, survey.Usable, &settings)
	check.objects(ctx, all, survey.Usable, settings)
	check.reconciler(ctx, survey.Usable, settings, now)
	check.plugins(ctx, all, survey.Usable, settings, now)
	return check.results
}

func (c *checker) objects(ctx context.Context, all, usable []engine.Plugin, settings Settings) {
	objects, err := Objects(all, usable, settings)
	if c.failed(err) {
		return
	}
	before := len(c.results)
	for _, wanted := range objects {
		switch live, err := kube.Stored(ctx, c.client, wanted); {
		case c.failed(err):
		case live == nil:
			c.add(Fail, c.reinstall, "%s is missing", kube.Ref(wanted))
		case kube.Deleting(live):
			c.add(Fail, c.reinstall+", once it is gone", "%s is being deleted", kube.Ref(wanted))
		case intact(wanted, live):
		case wanted.GetName() == SettingsName && ours(live):
			// What is wanted was read from it, so only the spelling of a quantity or the like can differ.
		case settings.Version != version.String():
			// Another release writes other objects, and that has been reported.
		case wanted.GetKind() == kindDeployment, wanted.GetKind() == "DaemonSet":
			c.add(Warn, c.reinstall+", unless you made that change on purpose", "%s differs from what install writes", kube.Ref(wanted))
		default:
			c.add(Fail, c.reinstall, "%s differs from what install writes", kube.Ref(wanted))
		}
	}
	if len(c.results) == before {
		c.add(OK, "", "CRDs, settings and roles are in place (%d objects)", len(objects))
	}
}

func (c *checker) reconciler(ctx context.Context, usable []engine.Plugin, settings Settings, now time.Time) {
	holder, err := lease.Current(ctx, c.client, now)
	if c.failed(err) {
		return
	}
	troubled := settings.Agents > 0 && c.agentPods(ctx)
	switch {
	case holder.Agent:
		c.add(OK, "", "%s is reconciling", holder.Identity)
	case troubled:
	case settings.Agents > 0:
		c.add(Fail, "kubectl logs -n "+kube.SystemNamespace+" deployment/"+AgentName, "no agent holds the Lease %s/%s, so no job makes progress", kube.SystemNamespace, lease.Name)
	default:
		c.add(OK, "", "no agent is installed: jobs make progress only while kubectl grove job create, job wait or reconcile runs")
		c.ownRights(ctx, usable)
	}
	if settings.LacksRegistry() && !holder.Agent {
		c.add(Warn, "make image IMAGE=REF PUSH=1, then "+c.reinstallWith("--image REF", "image=REF"),
			"the image %s names no registry, so the agent and the jobs' init container start only on nodes that already have it", settings.AgentImage())
	}
}

// agentPods reports whether it found something wrong.
func (c *checker) agentPods(ctx context.Context) bool {
	var d appsv1.Deployment
	var pods corev1.PodList
	if err := c.client.Get(ctx, client.ObjectKey{Namespace: kube.SystemNamespace, Name: AgentName}, &d); err != nil {
		// The check of the objects has said so.
		return true
	}
	if c.failed(c.client.List(ctx, &pods, client.InNamespace(kube.SystemNamespace), client.MatchingLabels(agentLabels()))) {
		return true
	}
	before := len(c.results)
	for _, pod := range kube.Pointers(pods.Items) {
		switch crash, refusal := kube.PodCrash(pod), kube.PodUnschedulable(pod); {
		case crash != nil && crash.Container != "" && crash.Container != d.Spec.Template.Spec.Containers[0].Name:
			// A plugin has added the container, so neither the agent's log nor its image is to blame.
			c.add(Fail, "kubectl describe pod -n "+pod.Namespace+" "+pod.Name+", and kubectl logs with -c "+crash.Container, "agent pod %s: %s", pod.Name, crash)
		case crash != nil && strings.Contains(crash.String(), "OOMKilled"):
			c.add(Fail, c.reinstallWith("--limits memory=SIZE", "resources.limits.memory=SIZE")+", with more than the present limit", "agent pod %s: %s", pod.Name, crash)
		case crash != nil && crash.Ran:
			c.add(Fail, "kubectl logs --previous -n "+pod.Namespace+" "+pod.Name, "agent pod %s: %s", pod.Name, crash)
		case crash != nil:
			c.add(Fail, c.reinstallWith("--image REF", "image=REF")+", with an image that the nodes can pull; a private registry also needs a pull secret", "agent pod %s: %s", pod.Name, crash)
		case refusal != nil:
			c.add(Fail, "make room on a Linux node, or change the agent's tolerations, node selector or requests with "+c.reinstall, "agent pod %s has no node: %s", pod.Name, refusal.Message)
		}
	}
	if len(c.results) == before && !rolledOut(&d) {
		c.add(Fail, "wait, or see kubectl describe -n "+d.Namespace+" deployment/"+d.Name, "%d of %d agent pods are available", d.Status.AvailableReplicas, *d.Spec.Replicas)
	}
	return len(c.results) > before
}

// ownRights asks whether the user may do what reconciling on demand takes.
func (c *checker) ownRights(ctx context.Context, usable []engine.Plugin) {
	denied := c.denied(ctx, kube.SystemNamespace, systemRules())
	for _, plugin := range usable {
		denied = append(denied, c.denied(ctx, "", plugin.AgentRules)...)
	}
	slices.Sort(denied)
	if denied = slices.Compact(denied); len(denied) > 0 {
		c.add(Fail, "ask a cluster administrator for these permissions, or for an agent", "you cannot reconcile on demand, which running jobs without an agent requires: you may not %s", strings.Join(denied, ", "))
	}
}

func (c *checker) denied(ctx context.Context, namespace string, rules []rbacv1.PolicyRule) []string {
	var denied []string
	for _, rule := range rules {
		for _, path := range rule.Resources {
			resource, subresource, _ := strings.Cut(path, "/")
			if _, err := c.client.RESTMapper().KindFor(schema.GroupVersionResource{Group: rule.APIGroups[0], Resource: resource}); meta.IsNoMatchError(err) {
				// Nobody needs a right to a kind that the cluster lacks.
				continue
			}
			for _, verb := range rule.Verbs {
				review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
					ResourceAttributes: &authorizationv1.ResourceAttributes{
						Namespace: namespace, Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
						Name: strings.Join(rule.ResourceNames, ""),
					},
				}}
				if c.failed(c.client.Create(ctx, review)) {
					return denied
				}
				if !review.Status.Allowed {
					denied = append(denied, verb+" "+path)
				}
			}
		}
	}
	return denied
}
