package plan

import "time"

// maxDeadline is a century, and keeps a larger number of seconds from overflowing.
const maxDeadline = 100 * 365 * 24 * 60 * 60

// deadline is when activeDeadlineSeconds fails the job, or zero.
func (p *Plan) deadline() time.Time {
	seconds := p.Job.Policy().ActiveDeadlineSeconds
	if seconds == nil || p.Status.StartTime == nil || p.Job.Policy().Suspend {
		return time.Time{}
	}
	return p.Status.StartTime.Add(time.Duration(min(*seconds, maxDeadline)) * time.Second)
}
