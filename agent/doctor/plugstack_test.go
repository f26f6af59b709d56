package doctor

import (
	"testing"

	"sagent/internal/slurm"
)

func TestPlugstack(t *testing.T) {
	expect(t, []expectation{
		{judgePlugins(nil), OK, "loads each"},
		{judgePlugins(slurm.PluginError{Plugin: "spank_pyxis.so", Place: "/c:2"}), Failed, "/c:2 requires spank_pyxis.so, which does not load here, so"},
		{judgePlugins(slurm.PluginError{Plugin: "a.so", Place: "/c:2", Cause: "no libb.so"}), Failed, "(no libb.so)"},
		{judgePlugins(slurm.PluginError{Plugin: "a.so", Cause: "init() failed"}), Failed, "does not start (init() failed)"},
		{judgePlugins(errJailOutside), Skipped, "in a session"},
		{judgePlugins(slurm.UnknownKeyError{Keys: []string{"X"}}), Skipped, "does not know X"},
		{testJob{err: errNoPlugin}.judge(false), Skipped, "plugstack"},
	})
}
