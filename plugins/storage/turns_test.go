package storage

import (
	"fmt"
	"slices"
	"testing"
)

func TestABackendThatHangsGetsOneWorkerInOrderOfArrival(t *testing.T) {
	var woken []string
	queue := newTurns(func(name string) { woken = append(woken, name) })
	for i := range 400 {
		if got := queue.take(fmt.Sprint(i), "hung"); got != (i == 0) {
			t.Fatalf("volume %d: admitted is %t", i, got)
		}
	}
	queue.heard("well", false)
	if !queue.take("other", "well") {
		t.Error("a backend that timed out once waits for another")
	}
	queue.heard("hung", false)
	queue.leave("0")
	if queue.take("0", "hung") || queue.take("2", "hung") || !queue.take("1", "hung") {
		t.Error("a volume has jumped the queue")
	}
	// One gives up its place, and one comes back with a handle of another backend.
	queue.leave("2")
	queue.take("1", "elsewhere")
	queue.heard("hung", true)
	if want := []string{"1", "3", "4", "5", "6"}; !slices.Equal(woken, want) {
		t.Errorf("woke %v, want %v", woken, want)
	}
}
