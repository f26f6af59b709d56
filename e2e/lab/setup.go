package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Lacking says why the lab cannot run on this machine, and what to do.
type Lacking struct{ What, Fix string }

func (l Lacking) Error() string { return "the lab cannot run here: " + l.What + "\nhint: " + l.Fix }

// need is a package, and the files of which one shows that it is installed.
// A bare name is a program on the PATH.
type need struct {
	name  string
	files []string
}

var needs = []need{
	{"podman", []string{"podman"}},
	{"runc", []string{"runc"}},
	{"netavark", []string{"/usr/lib/podman/netavark", "/usr/libexec/podman/netavark", "/usr/local/libexec/podman/netavark"}},
	{"iptables", []string{"iptables"}},
	{"debootstrap", []string{"debootstrap"}},
	// The unit tests compare the reading of ssh's config with its own.
	{"openssh-client", []string{"ssh"}},
	// For the NVML probe, and the library that stands in for NVML.
	{"gcc", []string{"cc"}},
	{"libc6-dev", []string{"/usr/include/dlfcn.h"}},
	{"debian-archive-keyring", []string{"/usr/share/keyrings/debian-archive-keyring.gpg", "/usr/share/keyrings/debian-archive-keyring.pgp"}},
}

// searchPath adds the directories that an ordinary user's PATH often lacks.
func searchPath() string {
	return os.Getenv("PATH") + ":/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
}

func present(file string) bool {
	if filepath.IsAbs(file) {
		_, err := os.Stat(file)
		return err == nil
	}
	return slices.ContainsFunc(filepath.SplitList(searchPath()), func(dir string) bool {
		return filepath.IsAbs(dir) && present(filepath.Join(dir, file))
	})
}

// machine is what decides whether the lab can run.
type machine struct {
	os      string
	root    bool
	present func(file string) bool
}

// missingPackages returns what must be installed, or a Lacking.
func (m machine) missingPackages() ([]string, error) {
	if m.os != "linux" {
		return nil, Lacking{"it needs Linux, and this is " + m.os, "run it in a Linux virtual machine, such as one with Debian 12 or later"}
	}
	if !m.root && !m.present("sudo") {
		return nil, Lacking{"it runs Podman as root, and sudo is not installed", "install sudo, or run make as root"}
	}
	var missing []string
	for _, n := range needs {
		if !slices.ContainsFunc(n.files, m.present) {
			missing = append(missing, n.name)
		}
	}
	if len(missing) > 0 && !m.present("apt-get") {
		return nil, Lacking{"packages are missing, and it can install them only with apt-get",
			"install these with your package manager, then try again: " + strings.Join(missing, " ")}
	}
	return missing, nil
}

// SetUp installs what is missing, and builds the binary and the images. It says
// what it needs before it uses sudo. Its error is a Lacking where the lab cannot run.
func (l *Lab) SetUp(ctx context.Context) error {
	missing, err := machine{runtime.GOOS, os.Geteuid() == 0, present}.missingPackages()
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		l.say("The lab needs these packages, and will install them with apt-get: " + strings.Join(missing, " "))
	}
	if os.Geteuid() != 0 {
		l.say("The lab runs Podman as root, through sudo, and keeps its images in " + storeDir + ".")
		probe := exec.CommandContext(ctx, "sudo", "true")
		probe.Stdin, probe.Stderr = os.Stdin, os.Stderr
		if probe.Run() != nil {
			return Lacking{"it runs Podman as root, and sudo refused", "ask for sudo rights, or run make as root"}
		}
	}
	if err := l.install(ctx, missing); err != nil {
		return err
	}
	if err := l.writeConfig(); err != nil {
		return err
	}
	if _, err := l.podman(ctx, "images", "--quiet"); err != nil {
		return Lacking{fmt.Sprintf("Podman does not work: %v", err), "run it on a machine or a virtual machine, not inside an unprivileged container"}
	}
	// Only now, since the build may have lacked a compiler.
	build := exec.CommandContext(ctx, "make", "build")
	build.Dir = l.Repo
	if _, err := output(build, "make build"); err != nil {
		return err
	}
	return l.BuildImages(ctx)
}

func (l *Lab) install(ctx context.Context, packages []string) error {
	if len(packages) == 0 {
		return nil
	}
	// One unreachable source fails the update, though the others may do.
	_, updateErr := output(l.asRoot(ctx, buildLimit, "apt-get", "update"), "apt-get update")
	install := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "--no-install-recommends"}
	_, err := output(l.asRoot(ctx, buildLimit, append(install, packages...)...), "apt-get install")
	if err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}
