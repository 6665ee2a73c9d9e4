package kube

import (
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
)

const (
	parallelWrites = 16
	// maxFailures ends a batch early: a template that is refused once is refused ten thousand times.
	maxFailures = 8
)

// Each makes one write for each item, several at a time and roughly in order.
// It gives up after a few failures, and returns those in the order of the items.
func Each[T any](items []T, write func(T) error) error {
	return parallel(items, maxFailures, write)
}

// All is Each for items that have nothing in common, so that it never gives up.
func All[T any](items []T, write func(T) error) error {
	return parallel(items, len(items), write)
}

func parallel[T any](items []T, tolerated int, write func(T) error) error {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		failures int
	)
	errs := make([]error, len(items))
	group.SetLimit(parallelWrites)
	for i, item := range items {
		mu.Lock()
		hopeless := failures >= tolerated
		mu.Unlock()
		if hopeless {
			break
		}
		group.Go(func() error {
			if errs[i] = write(item); errs[i] != nil {
				mu.Lock()
				defer mu.Unlock()
				failures++
			}
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait())...)
}

// Flatten lists the errors that were joined into one.
func Flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var errs []error
	for _, inner := range joined.Unwrap() {
		errs = append(errs, Flatten(inner)...)
	}
	return errs
}
