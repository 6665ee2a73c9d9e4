package kube

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func numbers(count int) []int {
	items := make([]int, count)
	for i := range items {
		items[i] = i
	}
	return items
}

func TestEachMakesEveryWriteAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int32
		proceed, done := make(chan struct{}), make(chan error)
		go func() {
			done <- Each(numbers(100), func(int) error {
				started.Add(1)
				<-proceed
				return nil
			})
		}()
		synctest.Wait()
		expect(t, parallelWrites, started.Load())
		close(proceed)
		expect(t, nil, <-done)
		expect(t, 100, started.Load())
	})
}

func TestEachCarriesOnPastAFewFailuresAndReturnsThemInOrder(t *testing.T) {
	err := Each(numbers(100), func(i int) error {
		if i%40 == 0 {
			return fmt.Errorf("item %d", i)
		}
		return nil
	})
	expect(t, "[item 0 item 40 item 80]", fmt.Sprint(Flatten(err)))
}

func TestEachGivesUpWhereAllDoesNot(t *testing.T) {
	refuse := func(int) error { return errors.New("refused") }
	if tried := len(Flatten(Each(numbers(1000), refuse))); tried < maxFailures || tried > maxFailures+parallelWrites {
		t.Errorf("Each tried %d writes", tried)
	}
	expect(t, 1000, len(Flatten(All(numbers(1000), refuse))))
}
