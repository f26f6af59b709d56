package fallback

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnUnchangedFallbackIsNotRewritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kept", "copy")
	keep := func(text string) os.FileInfo {
		err := Keep(path, []byte(text))
		info, statErr := os.Stat(path)
		if got, _ := Read(path, 100); err != nil || statErr != nil || string(got) != text {
			t.Fatalf("got %q, %v, %v", got, err, statErr)
		}
		return info
	}
	if first := keep("longer"); !os.SameFile(first, keep("longer")) || os.SameFile(first, keep("long")) {
		t.Error("only a change may replace the file")
	}
}
