package view

import (
	"cmp"
	"slices"
	"time"
)

// Gravity is how much a state calls for attention.
type Gravity int

// The gravities, worst first.
const (
	Broken Gravity = iota
	Delayed
	Changing
	Healthy
	Resting
)

// Gravity sorts the states of jobs, and of the nodes of their trees. One that it does not know counts as Changing.
func (s State) Gravity() Gravity {
	switch s {
	case Invalid, Crashing, Degraded, Failed:
		return Broken
	case Waiting, Restarting, "Gated", "Unschedulable", "NotCreated":
		return Delayed
	case Running:
		return Healthy
	case Suspended, Idle, Paused, Succeeded:
		return Resting
	default:
		return Changing
	}
}

// Gravity of a cause is Broken if waiting will not end it.
func (c Cause) Gravity() Gravity {
	switch c {
	case Misconfigured, NeverFits, Refused, Crash, Failure:
		return Broken
	case StartOrder, Progressing, Outdated:
		return Changing
	default:
		return Delayed
	}
}

// Gravity is that of the job's state, or of its first finding if that is worse and the job is meant to run.
func (j *Job) Gravity() Gravity {
	gravity := j.State.Gravity()
	if len(j.Findings) > 0 && gravity != Resting {
		return min(gravity, j.Findings[0].Cause.Gravity())
	}
	return gravity
}

// WorstFirst sorts jobs by gravity, and keeps the order of those that are alike.
func WorstFirst(jobs []*Job) {
	slices.SortStableFunc(jobs, func(a, b *Job) int {
		return cmp.Or(cmp.Compare(a.Gravity(), b.Gravity()), cmp.Compare(a.State.Gravity(), b.State.Gravity()))
	})
}

// Paragraph is the finding as job why prints it: a heading, and indented lines.
func (f Finding) Paragraph(now time.Time) []string { return f.lines(now)[1:] }
