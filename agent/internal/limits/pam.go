package limits

import (
	"bytes"
	"os"
	"strings"

	"sagent/internal/atomicfile"
	"sagent/internal/textfile"
)

// addPAMHook makes the PAM service in file run argv as a session opens, before
// the user's first process. The words must need no quoting. If the hook fails, the login goes on.
func addPAMHook(file string, argv ...string) error {
	line := []byte("session optional pam_exec.so quiet type=open_session " + strings.Join(argv, " ") + "\n")
	text, err := os.ReadFile(file)
	if err != nil || bytes.Contains(text, line) {
		return textfile.Plain(err)
	}
	// First, since a module that is sufficient ends the list.
	return textfile.Plain(atomicfile.Write(file, append(line, text...), atomicfile.Options{Mode: 0o644}))
}
