package cli

import (
	"errors"
	"fmt"
)

// frameworkFlags turn a job from flags into a training job.
type frameworkFlags struct {
	name string
	// choices lists the frameworks that the kinds of job offer.
	choices                                   string
	workers, servers, processes, backoffLimit int32
	gangRestart                               bool
}

func (f *specFlags) addFrameworkFlags(choices string) {
	t := &f.framework
	t.choices = choices
	f.set.StringVar(&t.name, "framework", "", choices+", for a training job that ends (default: a service)")
	f.set.Int32Var(&t.workers, "workers", 1, "with --framework: the pods that train, the master included")
	f.set.Int32Var(&t.servers, "ps", 0, "with a --framework that has them: parameter servers, which get no GPUs")
	f.set.Int32Var(&t.processes, "nproc-per-node", 0, "with a --framework that has a launcher: the processes that it starts in each pod (default: one for each GPU)")
	f.set.Int32Var(&t.backoffLimit, "backoff-limit", 3, "with --framework: the number of failures at which the job gives up")
	f.set.BoolVar(&t.gangRestart, "gang-restart", true, "with --framework: replace all pods together when one fails or is lost")
}

// firstGiven names the first of the flags that the user has set, or returns "".
func (f *specFlags) firstGiven(names ...string) string {
	for _, name := range names {
		if f.set.Changed(name) {
			return "--" + name
		}
	}
	return ""
}

func (f *specFlags) checkFramework() error {
	t := f.framework
	if !f.set.Changed("framework") {
		if flag := f.firstGiven("workers", "ps", "nproc-per-node", "backoff-limit", "gang-restart"); flag != "" {
			return fmt.Errorf("%s is for training jobs; add --framework %s", flag, t.choices)
		}
		return nil
	}
	switch flag := f.firstGiven("role", "pods", "replicas", "min"); {
	case t.name == "":
		return errors.New(`--framework="": choose ` + t.choices)
	case flag != "":
		return fmt.Errorf("%s is for services; with --framework, give the size with --workers", flag)
	case t.workers < 1:
		return errors.New("--workers: give 1 or more")
	case t.servers < 0 || t.backoffLimit < 0:
		return errors.New("--ps and --backoff-limit: give 0 or more")
	case f.set.Changed("nproc-per-node") && t.processes < 1:
		return errors.New("--nproc-per-node: give 1 or more")
	}
	return nil
}
