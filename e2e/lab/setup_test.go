package lab

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestWhatAMachineLacks(t *testing.T) {
	const all = "podman runc /usr/lib/podman/netavark iptables debootstrap ssh cc /usr/include/dlfcn.h /usr/share/keyrings/debian-archive-keyring.gpg"
	for _, c := range []struct {
		os        string
		root      bool
		has, want string
	}{
		{"darwin", false, "sudo", "it needs Linux"},
		{"linux", false, all, "sudo is not installed"},
		{"linux", true, "podman iptables", "then try again: runc netavark debootstrap openssh-client gcc libc6-dev debian-archive-keyring"},
	} {
		_, err := machine{c.os, c.root, func(file string) bool { return slices.Contains(strings.Fields(c.has), file) }}.missingPackages()
		if !errors.As(err, new(Lacking)) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	for has, want := range map[string]string{"sudo " + all: "", "sudo apt-get " + strings.Replace(all, "runc", "", 1): "runc"} {
		missing, err := machine{"linux", false, func(file string) bool { return slices.Contains(strings.Fields(has), file) }}.missingPackages()
		if err != nil || strings.Join(missing, " ") != want {
			t.Errorf("with %s: got %v, %v", has, missing, err)
		}
	}
}
