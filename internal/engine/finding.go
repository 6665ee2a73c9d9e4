package engine

// Finding is one line of kubectl grove check.
type Finding struct {
	Text string
	// Fix is empty if all is well.
	Fix string
	// Warning keeps a finding that has a Fix from failing the command.
	Warning bool
}
