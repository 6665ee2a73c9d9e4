package cli

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/cli-runtime/pkg/printers"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/backup/object"
)

// progress counts objects on stderr: in one line on a terminal, and in a line every few seconds elsewhere.
type progress struct {
	host  root.Host
	verb  string
	total int
	// redraws says that there is a terminal.
	redraws bool

	mu    sync.Mutex
	count int
	shown time.Time
	drawn bool
}

// newProgress takes a total of 0 for one that is not known.
func newProgress(host root.Host, verb string, total int) *progress {
	return &progress{host: host, verb: verb, total: total, redraws: printers.AllowsColorOutput(host.ErrOut()), shown: host.Now()}
}

func (p *progress) add(ref object.Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count++
	every, now := 5*time.Second, p.host.Now()
	if p.redraws {
		every = 200 * time.Millisecond
	}
	if now.Sub(p.shown) < every {
		return
	}
	p.shown = now
	line := fmt.Sprintf("%s %s, now %.40s", p.verb, view.Plural(p.count, "object"), ref.Resource)
	if p.total > 0 {
		line = fmt.Sprintf("%s %d of %d objects, now %.40s", p.verb, p.count, p.total, ref.Resource)
	}
	if p.drawn = p.redraws; p.drawn {
		fmt.Fprint(p.host.ErrOut(), "\r", view.Safe(line), "\x1b[K")
	} else {
		p.host.Note("%s", line)
	}
}

// clear makes way for other output.
func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drawn {
		fmt.Fprint(p.host.ErrOut(), "\r\x1b[K")
	}
	p.drawn = false
}
