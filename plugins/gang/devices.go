package gang

import (
	"context"
	"errors"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/placement"
)

// readDevices stops at the classes if there are none, as in most clusters.
func readDevices(ctx context.Context, reader client.Reader) (placement.Devices, error) {
	var (
		classes   resourcev1.DeviceClassList
		slices    resourcev1.ResourceSliceList
		claims    resourcev1.ResourceClaimList
		templates resourcev1.ResourceClaimTemplateList
	)
	err := reader.List(ctx, &classes)
	if len(classes.Items) > 0 {
		err = errors.Join(reader.List(ctx, &slices), reader.List(ctx, &claims), reader.List(ctx, &templates))
	}
	if err != nil {
		return placement.Devices{}, fmt.Errorf("list devices: %w", err)
	}
	return placement.Devices{Classes: classes.Items, Slices: slices.Items, Claims: claims.Items, Templates: templates.Items}, nil
}
