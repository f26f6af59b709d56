package instance

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"sagent/internal/hint"
)

// AgainAsRoot replaces this process with `sudo sagent ARGS…`. It returns only
// if that cannot work, with the status to exit with. Without an error, the
// reason has been printed by a trial run.
func AgainAsRoot(hostProc string, args []string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return NotReached, err
	}
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return NotReached, hint.With(errors.New("cannot reach the host: the worker has no sudo"), "install it there, or log in as root")
	}
	// The trial keeps sudo's refusal from passing for the command's status 1.
	trial := exec.Command(sudo, self, "enter-host", "--check", "--host-proc="+hostProc)
	trial.Stderr = os.Stderr
	if err := trial.Run(); trial.ProcessState.ExitCode() == NotReached {
		return NotReached, nil
	} else if err != nil {
		return NotReached, hint.With(errors.New("cannot reach the host: sudo refused"),
			cmp.Or(os.Getenv("USER"), "the user")+" needs sudo on the worker; if it asks for a password, pass -t")
	}
	err = syscall.Exec(sudo, append([]string{"sudo", self}, args...), os.Environ())
	return NotReached, fmt.Errorf("cannot run sudo: %w", err)
}
