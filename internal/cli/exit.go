package cli

import (
	"errors"
	"fmt"
)

// ExitError ends a command with a code of its choice. Err is printed as any error is, and may be nil.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// ExitDiffers is the code of a diff that has found differences.
const ExitDiffers = 1

// Trouble keeps a diff's error from being taken for a difference.
func Trouble(err error) error {
	if err == nil {
		return nil
	}
	return &ExitError{Code: ExitDiffers + 1, Err: err}
}

// exitOf splits a command's error into its exit code and what is to be printed.
func exitOf(err error) (int, error) {
	if exit := (*ExitError)(nil); errors.As(err, &exit) {
		return exit.Code, exit.Err
	}
	if err != nil {
		return 1, err
	}
	return 0, nil
}
