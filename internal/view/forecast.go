package view

// Forecast is what would become of a job if it joined the queue now.
type Forecast struct {
	// Nodes maps each pod that fits, as namespace/name, to its node.
	Nodes map[string]string `json:"nodes,omitempty"`
	// Evicts lists, as namespace/name, the pods that would be preempted.
	Evicts []string `json:"evicts,omitempty"`
	// Findings say why the other pods would wait.
	Findings []Finding `json:"findings,omitempty"`
}
