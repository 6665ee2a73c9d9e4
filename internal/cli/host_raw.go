package cli

import (
	"io"

	"k8s.io/client-go/rest"
)

// Stdin is the command's standard input.
func (h Host) Stdin() io.Reader { return h.app.In }

// RESTConfig is for commands that need a client of their own. It returns a copy.
func (c *Connection) RESTConfig() *rest.Config { return rest.CopyConfig(c.cluster.config) }
