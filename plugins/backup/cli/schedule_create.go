package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/backup/object"
	"github.com/kubectl-grove/grove/plugins/backup/schedule"
)

type scheduleCreate struct {
	root.Host
	spec   schedule.Spec
	dryRun *root.DryRun
	output root.Output
}

func newScheduleCreate(host root.Host) *cobra.Command {
	o := &scheduleCreate{Host: host}
	cmd := &cobra.Command{
		Use:   "create NAME DEST",
		Short: "Create a schedule",
		Long: `Create a CronJob that runs the agent's image under a ServiceAccount of your choice, which must be
allowed to read what is saved. The agent itself gains no right.

DEST is s3://BUCKET/PREFIX, or a folder within the volume of --claim.`,
		Example: `  kubectl grove backup schedule create nightly s3://backups/team --cron '30 2 * * *' \
      --service-account backup --credentials-secret s3 --recipient age1... --keep 14`,
		Args: arguments(2, 2, "the schedule and where it saves to"),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.spec.Name, o.spec.Destination = args[0], args[1]
			return o.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	o.spec.AddFlags(flags)
	flags.Lookup("passphrase-file").Hidden = true
	flags.Lookup("series").Usage = "the name that its backups share (default: NAMESPACE.NAME)"
	flags.StringVar(&o.spec.Cron, "cron", "", "when to run: five fields, as in '30 2 * * *', or @daily")
	flags.StringVar(&o.spec.TimeZone, "time-zone", "", "the zone of those times, as in Europe/London (default: the control plane's)")
	flags.StringVar(&o.spec.ServiceAccount, "service-account", "", "the ServiceAccount whose rights the backups have")
	flags.StringVar(&o.spec.CredentialsSecret, "credentials-secret", "", "a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (default: the pod's cloud identity)")
	flags.StringVar(&o.spec.PassphraseSecret, "passphrase-secret", "", "encrypt with the key "+schedule.PassphraseKey+" of this Secret")
	flags.StringVar(&o.spec.Claim, "claim", "", "save to this PersistentVolumeClaim")
	flags.StringVar(&o.spec.Image, "image", "", "the agent's image (default: the one that install recorded)")
	o.dryRun, o.output = root.NewDryRun(cmd), root.NewOutput(cmd, false)
	return cmd
}

func (o *scheduleCreate) run(ctx context.Context) error {
	printObject, err := o.output.Chosen()
	if err := cmp.Or(err, o.spec.Check()); err != nil {
		return err
	}
	c, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	// Schedules of one name in two namespaces may share a folder, and must not prune each other's backups.
	o.spec.Namespace, o.spec.Series = c.Namespace, cmp.Or(o.spec.Series, c.Namespace+"."+o.spec.Name)
	o.spec.Complete(c.Namespace)
	if err := errors.Join(o.findImage(ctx, c), o.checkReferences(ctx, c)); err != nil {
		return err
	}
	o.warn(ctx, c)

	cronJob := o.spec.CronJob()
	if !o.dryRun.Local() {
		if err := o.dryRun.Writer(c).Create(ctx, cronJob); apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("%w; choose another name, or delete it first, which keeps its backups", err)
		} else if err != nil {
			return err
		}
	}
	if !printObject {
		o.Say("schedule/%s created%s", o.spec.Name, o.dryRun.Suffix())
		return nil
	}
	manifest, err := kube.Manifest(cronJob, c.Scheme())
	if err != nil {
		return err
	}
	return o.output.Print(o.Out(), manifest)
}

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
	o.spec.Image = settings.AgentImage()
	return err
}

// checkReferences finds now what would otherwise fail at night. What the user may not read is taken to exist.
func (o *scheduleCreate) checkReferences(ctx context.Context, c *root.Connection) error {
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
		{"--credentials-secret", o.spec.CredentialsSecret, &corev1.Secret{}},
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

func (o *scheduleCreate) warn(ctx context.Context, c *root.Connection) {
	if o.spec.Retention.IsZero() {
		o.Warn("its backups are kept for ever; give --keep or --older-than to prune them")
	}
	if !o.spec.HasType(&object.Type{Version: "v1", Resource: object.Secrets, Kind: "Secret"}) {
		return
	}
	if len(o.spec.Recipients) == 0 && o.spec.PassphraseSecret == "" {
		o.Warn("Secrets will be stored in clear; encrypt with --recipient or --passphrase-secret, or pass --exclude-kinds secrets")
	}
	if o.dryRun.Local() || len(o.spec.Jobs) > 0 {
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
