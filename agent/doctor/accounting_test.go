package doctor

import (
	"errors"
	"os/exec"
	"testing"
)

func TestAccounting(t *testing.T) {
	refused := errors.New("sacct failed: refused")
	of := func(host string, err error) Result { return accountingFacts{host, "6819", err}.judge() }
	expect(t, []expectation{
		{of("localhost", nil), OK, "localhost:6819"},
		{of("localhost", refused), Failed, "set AccountingStorageHost"},
		{of("127.0.0.1", refused), Failed, "on this node"},
		{of("::1", refused), Failed, "on this node"},
		{of("localhost-db", refused), Failed, "localhost-db:6819, sacct failed: refused"},
		{of("db", exec.ErrNotFound), Skipped, "not installed"},
	})
}
