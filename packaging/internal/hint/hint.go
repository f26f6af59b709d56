// Package hint puts the next step on a line below an error.
package hint

import "fmt"

// With returns err together with what the reader should do about it.
func With(err error, next string) error { return fmt.Errorf("%w\nhint: %s", err, next) }
