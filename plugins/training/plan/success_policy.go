package plan

import (
	"slices"
	"time"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

// success reports whether the deciding role has done its work, and when. The time is zero if an earlier pass recorded it.
func (p *Plan) success() (succeeded bool, at time.Time) {
	role := p.Deciding()
	if role == nil {
		return false, at
	}
	decisive := func(slot *Slot) bool { return role.Type == api.Worker && p.framework.decisive(slot.Index) }
	for _, i := range p.incidents {
		if i.kind == completion && i.slot.Role == role {
			if at = i.at; decisive(i.slot) {
				return true, at
			}
		}
	}
	done := role.In(Succeeded)
	// Where the first worker has failed for good, the others decide.
	survivors := len(done) > 0 && len(done)+len(role.In(Failed)) == len(role.Slots) && slices.ContainsFunc(role.In(Failed), decisive) && p.toleratesFailure(role)
	return len(done) == len(role.Slots) || slices.ContainsFunc(done, decisive) || survivors, at
}

func (p *Plan) toleratesFailure(role *Role) bool {
	return role.RestartPolicy == api.RestartNever && p.framework.toleratesFailure(role.Role)
}

// cannotSucceed reports whether nothing is left that could make the job succeed.
func (p *Plan) cannotSucceed() bool {
	role := p.Deciding()
	return role != nil && len(role.In(Succeeded, Failed)) == len(role.Slots)
}
