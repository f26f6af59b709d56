package doctor

import (
	"errors"
	"testing"

	"sagent/internal/hint"
)

func TestHost(t *testing.T) {
	expect(t, []expectation{
		{judgeHost("/host/proc", nil), OK, "through /host/proc"},
		{judgeHost("", hint.With(errors.New("barred"), "set hostUsers")), Failed, "barred\nset hostUsers"},
		{judgeHost("", errors.New("odd")), Failed, "SYS_ADMIN"},
	})
}
