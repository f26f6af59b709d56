package agent

import (
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sagent/internal/atomicfile"
	"sagent/internal/hint"
	"sagent/userctl"
)

// podFile tells the commands on accounts what the daemon's settings are. Unlike the daemon's own directory, a jail shows it too.
const podFile = "/run/sagent-accounts.json"

func (p *plan) pod() userctl.Pod {
	own := p.jail == nil && (p.State.Dir != "" || (os.Getpid() == 1 || inKubernetes(p.env)) && passwdIsInImage())
	return userctl.Pod{Own: own, IDs: p.State.IDs, StateDir: p.State.Dir, SlurmUser: p.SlurmUser}
}

func inKubernetes(env environment) bool { return env.get("KUBERNETES_SERVICE_HOST") != "" }

// passwdIsInImage is false where /etc/passwd is mounted, or is a link into a volume.
func passwdIsInImage() bool { return sameMount("/etc/passwd", "/") }

// sameMount goes by the device where the kernel, before Linux 5.8, has no mount ids.
func sameMount(a, b string) bool {
	var statA, statB unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, a, 0, unix.STATX_MNT_ID, &statA) != nil || unix.Statx(unix.AT_FDCWD, b, 0, unix.STATX_MNT_ID, &statB) != nil {
		return true
	}
	if statA.Mask&unix.STATX_MNT_ID != 0 {
		return statA.Mnt_id == statB.Mnt_id
	}
	return statA.Dev_major == statB.Dev_major && statA.Dev_minor == statB.Dev_minor
}

// publishPod leaves the file in place at the daemon's end, since a change must reach the state volume even then.
func publishPod(pod userctl.Pod) error {
	text, _ := json.Marshal(pod) // it has only strings and numbers
	if err := atomicfile.Write(podFile, text, atomicfile.Options{Mode: 0o644, Volatile: true}); err != nil {
		return hint.With(fmt.Errorf("cannot start: %w", err), "check that /run has room")
	}
	return nil
}

// Pod describes the accounts that the caller's logins use.
func Pod() userctl.Pod {
	var pod userctl.Pod
	if text, err := os.ReadFile(podFile); err != nil || json.Unmarshal(text, &pod) != nil {
		return userctl.Pod{Own: inKubernetes(os.Environ()) && passwdIsInImage()}
	}
	return pod
}

// PodAt is Pod for the accounts under root. Those of another system have nothing to do with the daemon.
func PodAt(root string) userctl.Pod {
	if root == "/" || sameFile(root, jailRoot) {
		return Pod()
	}
	return userctl.Pod{}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
