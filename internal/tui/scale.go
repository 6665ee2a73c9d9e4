package tui

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/kubectl-grove/grove/internal/view"
)

const (
	// maxDigits keeps the size within an int32. The verb knows the real limits.
	maxDigits    = 7
	targetsShown = 6
)

// scaleForm asks what of a job to resize, and to what.
type scaleForm struct {
	job     *view.Job
	targets []scaleTarget
	at      int
	size    string
}

type scaleTarget struct {
	// role is empty for the job's replicas.
	role, label, now string
	// size is the present one, or unknownSize.
	size int32
}

// unknownSize is for what each replica may have its own number of. No new size counts as growth from it.
const unknownSize = math.MaxInt32

func (m *model) askScale(j *view.Job) {
	targets, text := trainingTargets(j), "Choose what to resize, and type its new size."
	if j.Run == nil {
		targets, text = serviceTargets(j), text+" A role's or group's is for each replica that has it."
	}
	if len(targets) == 0 {
		m.notify(say(bad, fmt.Sprintf("✗ %s has no role to scale while it is %s; w says why.", j.Name, j.State)), false)
		return
	}
	m.dialog = &dialog{title: "Scale " + j.Name, form: &scaleForm{job: j, targets: targets}, text: []line{plainly(text)}}
}

func serviceTargets(j *view.Job) []scaleTarget {
	targets := []scaleTarget{{"", "replicas of the job", fmt.Sprintf("now %d", j.Replicas.Wanted), j.Replicas.Wanted}}
	for _, group := range slices.Sorted(maps.Keys(j.Groups)) {
		targets = append(targets, scaleTarget{group, "replicas of group " + group, strings.Join(j.Groups[group], ", "), unknownSize})
	}
	for _, role := range j.Roles {
		// The verb takes such a name for the group's.
		if j.Groups[role.Name] == nil {
			targets = append(targets, scaleTarget{role.Name, "pods of role " + role.Name, fmt.Sprintf("now %d in all", role.Pods.Wanted), unknownSize})
		}
	}
	return targets
}

// trainingTargets has only roles, since a training job has no replicas. The workers lead, as they are the verb's default.
func trainingTargets(j *view.Job) []scaleTarget {
	var targets []scaleTarget
	for _, role := range j.Roles {
		switch target := (scaleTarget{role.Name, "pods of role " + role.Name, fmt.Sprintf("now %d", role.Size), role.Size}); {
		case role.Fixed:
		case role.Name == "worker":
			targets = slices.Insert(targets, 0, target)
		default:
			targets = append(targets, target)
		}
	}
	return targets
}

func (m *model) fillIn(f *scaleForm, key tea.KeyPressMsg) {
	switch key.String() {
	case "down", "j", "tab":
		f.at = (f.at + 1) % len(f.targets)
	case "up", "k", "shift+tab":
		f.at = (f.at + len(f.targets) - 1) % len(f.targets)
	case "enter":
		if size, err := strconv.Atoi(f.size); err == nil {
			m.confirmScale(f.job, f.targets[f.at], size)
		}
	default:
		if size := edited(f.size, key); len(size) <= maxDigits && strings.Trim(size, "0123456789") == "" {
			f.size = size
		}
	}
}

// confirmScale asks even where the size grows, since a slip of one digit takes ten times the GPUs.
func (m *model) confirmScale(j *view.Job, target scaleTarget, size int) {
	flags := []string{fmt.Sprintf("--replicas=%d", size)}
	if target.role != "" {
		flags = append(flags, "--role="+target.role)
	}
	consequence := "Pods beyond the new size are deleted."
	grows := size >= int(target.size)
	if grows {
		consequence = "New pods join the queue."
	}
	m.ask(j, "Scale", !grows, fmt.Sprintf("The %s go to %d. %s", target.label, size, consequence), m.verb(j, "Scale", "scale", flags...))
}

func (f *scaleForm) draw(width int) []line {
	var lines []line
	first := min(max(f.at-targetsShown/2, 0), max(len(f.targets)-targetsShown, 0))
	for i := first; i < min(first+targetsShown, len(f.targets)); i++ {
		target, mark := f.targets[i], gap(2)
		if i == f.at {
			mark = say(accent, "› ")
		}
		if lines = append(lines, spread(join(mark, plainly(target.label)), say(faint, target.now), width).fit(width)); i == f.at {
			lines[len(lines)-1] = lines[len(lines)-1].underCursor()
		}
	}
	return append(lines, nil, join(say(strong, "New size: "), plainly(f.size), say(chosen, " ")))
}
