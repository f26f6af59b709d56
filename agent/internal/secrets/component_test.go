package secrets

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sagent/agent/internal/componenttest"
)

func TestUsersStayOutWhileTheyCouldReadAKey(t *testing.T) {
	key := filepath.Join(t.TempDir(), "slurm.key")
	componenttest.Check(t, os.WriteFile(key, nil, 0o600))
	w := New(componenttest.Deps(), Config{SlurmKeys: []string{key}}, nil, nil)
	// No mode hides a key that a person owns.
	for _, ownedByUser := range []bool{true, false} {
		w.tree = Tree{IsUser: func(int) bool { return ownedByUser }, HasUsers: func(int) bool { return false }}
		w.CheckEssential()
		<-w.Checked()
		if s := componenttest.Report(w); s.RootOnly != ownedByUser || strings.Contains(fmt.Sprint(s.Reasons), key) != ownedByUser {
			t.Errorf("got %+v", s)
		}
	}
}
