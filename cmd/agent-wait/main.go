// Command agent-wait is agent wait without the rest of the agent, which hands over to it. It takes the agent's arguments.
package main

import (
	"fmt"
	"os"

	"github.com/kubectl-grove/grove/internal/launch"
	"github.com/kubectl-grove/grove/plugins/cliques/await"
)

func main() {
	if err := launch.Execute(launch.Root(await.Command())); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
