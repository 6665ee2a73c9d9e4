package podspec

// ComputeDomainClaim is the name under which a pod of a set claims its NVLink domain.
const ComputeDomainClaim = "mnnvl-claim"
