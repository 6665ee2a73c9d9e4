// Package handover turns agent wait into the small program agent-wait, if that
// lies beside the agent, merely by being imported. Without that the agent waits by itself.
//
// Every pod with parents runs agent wait. Initialising the agent's packages touches
// over 20 MiB of its file before main begins, so main is too late to hand over.
package handover
