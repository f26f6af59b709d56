package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"sagent/agent/status"
	"sagent/internal/paths"
)

type keyFacts struct {
	path    string
	err     error // from reading it
	contact contact
	// waiting means that the daemon still uses an earlier key.
	waiting bool
	// candidate means that only a direct contact tells about this key.
	candidate bool
	// exposed means that people log in here and can read it. refused is a mode that Slurm itself does not take.
	exposed, refused bool
}

func checkKey(n *node) Result {
	if n.munge {
		return judgeMunge(n.mungeSocket(), paths.Listens(n.mungeSocket()))
	}
	f := keyFacts{path: n.keyFile.Path, contact: n.contact(), waiting: n.rotating(), candidate: n.keyIsCandidate}
	_, f.err = n.key()
	switch {
	case f.candidate:
	case !n.seesFiles() || !n.root && errors.Is(f.err, fs.ErrPermission):
		if f.err = nil; n.daemon != nil && n.daemon.Key.Error != nil {
			f.err = errors.New(*n.daemon.Key.Error)
		}
	case n.daemon == nil && n.given == nil:
		info, err := os.Stat(f.path)
		f.refused = err == nil && info.Mode()&0o007 != 0
	}
	f.exposed = n.child("sshd") != nil && (n.jail == "" || n.inJail) && readableByAll(f.path)
	return f.judge()
}

func (f keyFacts) judge() Result {
	switch {
	case f.candidate && errors.Is(f.err, fs.ErrPermission):
		return unchecked(f.err.Error(), asRoot)
	case f.err != nil:
		return failure(f.err, "put the controller's key in "+f.path)
	case f.candidate && !f.contact.direct && f.contact.Code != "":
		return skippedFor(errNoContact.Error()+" with "+f.path+" from here", errNoContact)
	case f.contact.Code == status.KeyRejected:
		return f.contact.failure()
	case f.refused:
		return failed("Slurm refuses "+f.path+", since others have access to it", "run: chmod 600 "+f.path)
	case f.waiting:
		return failed(f.path+" has a key that the controller has not accepted yet; this pod still uses the old one, but a pod that starts now would fail",
			"finish the rotation on the controller, or put the old key back")
	case f.exposed:
		return warning("every user can read "+f.path+", and with it act as root in Slurm", "give the Secret's volume defaultMode: 0400, or run: chmod 400 "+f.path)
	case !f.contact.answers() && f.contact.Code != status.ClockSkew && f.contact.Code != status.NotConfigless:
		return skippedFor(errNoContact.Error()+" whether it accepts the key", errNoContact)
	}
	return ok("the controller accepts " + f.path)
}

func judgeMunge(socket string, listening bool) Result {
	if !listening {
		return failed("no munged answers on "+socket, "run munged with the cluster's munge.key, and share "+filepath.Dir(socket)+" with this container")
	}
	return ok("munged answers on " + socket)
}

func readableByAll(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	for need := fs.FileMode(0o004); err == nil; path, need = filepath.Dir(path), 0o001 {
		if info, err := os.Stat(path); err != nil || info.Mode()&need == 0 {
			return false
		}
		if path == filepath.Dir(path) {
			return true
		}
	}
	return false
}
