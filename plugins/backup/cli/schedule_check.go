package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/schedule"
	"github.com/kubectl-grove/grove/plugins/backup/store"
)

func (o *scheduleCreate) findImage(ctx context.Context, c *root.Connection) error {
	if o.spec.Image != "" {
		return nil
	}
	settings, err := install.ReadSettings(ctx, c)
	switch {
	case kube.Denied(err):
		return errors.New("you may not read Grove's settings to find the agent's image; name it with --image")
	case err == nil && settings.Version == "":
		return errors.New("this cluster has no Grove, and so no recorded image; name the agent's with --image")
	}
	if err == nil && settings.Version != version.String() {
		o.Warn(fmt.Sprintf("the recorded image is of Grove %s, and this is %s; if a run rejects a flag, run kubectl grove install, and create the schedule again", settings.Version, version.String()))
	}
	o.spec.Image = settings.AgentImage()
	return err
}

// checkReferences finds now what would otherwise fail at night. What the user may not read is taken to exist.
func (o *scheduleCreate) checkReferences(ctx context.Context, c *root.Connection, credentials *corev1.Secret) error {
	if c.Namespace == kube.SystemNamespace && o.spec.ServiceAccount == install.AgentName {
		return errors.New("the agent's ServiceAccount may not read Secrets, and should stay so; make another for backups")
	}
	passphrase := &corev1.Secret{}
	var errs []error
	for _, reference := range []struct {
		flag, name string
		into       client.Object
	}{
		{"--service-account", o.spec.ServiceAccount, &corev1.ServiceAccount{}},
		{"--credentials-secret", o.spec.CredentialsSecret, credentials},
		{"--passphrase-secret", o.spec.PassphraseSecret, passphrase},
		{"--claim", o.spec.Claim, &corev1.PersistentVolumeClaim{}},
	} {
		if reference.name == "" {
			continue
		}
		switch err := c.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: reference.name}, reference.into); {
		case apierrors.IsNotFound(err) && o.dryRun.Local():
			o.Warn(fmt.Sprintf("%s: %v in namespace %s", reference.flag, err, c.Namespace))
		case apierrors.IsNotFound(err):
			errs = append(errs, fmt.Errorf("%s: %w in namespace %s; create it first", reference.flag, err, c.Namespace))
		case !kube.Denied(err):
			errs = append(errs, err)
		}
	}
	if passphrase.Name != "" && len(passphrase.Data[schedule.PassphraseKey]) == 0 {
		errs = append(errs, fmt.Errorf("--passphrase-secret: Secret %s has no key %q; add it", passphrase.Name, schedule.PassphraseKey))
	}
	return errors.Join(errs...)
}

// recordEndpoint gives the schedule the server that create would use here. The pod has neither this environment nor the profile.
func (o *scheduleCreate) recordEndpoint(credentials *corev1.Secret) error {
	if o.spec.Claim != "" {
		return nil
	}
	here, err := o.spec.Store.Resolved()
	if err != nil || here.Endpoint == "" {
		return err
	}
	server, err := store.ParseEndpoint(here.Endpoint)
	if err != nil {
		return err
	}
	if o.spec.Store.Endpoint == "" {
		inSecret := cmp.Or(string(credentials.Data["AWS_ENDPOINT_URL_S3"]), string(credentials.Data["AWS_ENDPOINT_URL"]), here.Endpoint)
		if strings.TrimSuffix(inSecret, "/") != strings.TrimSuffix(here.Endpoint, "/") {
			return fmt.Errorf("your AWS settings name the S3 server %s, and Secret %s names another; choose with --s3-endpoint", here.Endpoint, credentials.Name)
		}
		o.Note("The schedule saves to the S3 server %s, as your AWS settings say.", here.Endpoint)
	}
	o.spec.Store.Endpoint = here.Endpoint
	if len(credentials.Data["AWS_REGION"])+len(credentials.Data["AWS_DEFAULT_REGION"]) == 0 {
		o.spec.Store.Region = here.Region
	}
	if host := server.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		o.Warn(fmt.Sprintf("in the schedule's pod, %s is the pod itself; give the server's address in the cluster with --s3-endpoint", host))
	}
	if server.Scheme == "https" && os.Getenv("AWS_CA_BUNDLE") != "" {
		o.Warn("the schedule's pod does not get your AWS_CA_BUNDLE; if the server needs it, mount it in the CronJob and set the variable there")
	}
	return nil
}

func (o *scheduleCreate) warn(ctx context.Context, c *root.Connection) {
	if o.spec.Retention.IsZero() {
		o.Warn("its backups are kept for ever; give --keep or --older-than to prune them")
	}
	if o.dryRun.Local() || len(o.spec.Jobs) > 0 || !o.spec.HasType(object.SecretKinds()[0]) {
		return
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + c.Namespace + ":" + o.spec.ServiceAccount,
		Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + c.Namespace},
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: object.Secrets},
	}}
	if len(o.spec.Namespaces) > 0 && !object.IsGlob(o.spec.Namespaces[0]) {
		review.Spec.ResourceAttributes.Namespace = o.spec.Namespaces[0]
	}
	// Not everybody may ask, and the first run will tell.
	if c.Create(ctx, review) == nil && !review.Status.Allowed {
		o.Warn(fmt.Sprintf("ServiceAccount %s may not list Secrets, so its backups will be incomplete; let it get and list what they select", o.spec.ServiceAccount))
	}
}
