package install

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Predecessor is another operator of kinds that we serve.
type Predecessor interface {
	// Running returns "" if it is stopped, and else what was found and how to stop it.
	Running(ctx context.Context, reader client.Reader, now time.Time) (what string, err error)
	// Retire removes what would block changes once it is gone, such as its webhooks and finalizers. It may be repeated.
	Retire(ctx context.Context, c client.Client, report func(obj client.Object, action string)) error
}

// TakeOver prepares for our CRDs to replace the predecessors'. It changes nothing while any of them runs.
func (i Installer) TakeOver(ctx context.Context, predecessors []Predecessor, now time.Time) error {
	for _, p := range predecessors {
		what, err := p.Running(ctx, i.Client, now)
		if err != nil {
			return err
		}
		if what != "" {
			return fmt.Errorf("cannot take over from an operator that is still running: %s", what)
		}
	}
	for _, p := range predecessors {
		if err := p.Retire(ctx, i.Client, i.Report); err != nil {
			return err
		}
	}
	return nil
}
