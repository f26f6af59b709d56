package homes

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"sagent/internal/hint"
	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

const (
	sshDir         = ".ssh"
	authorizedKeys = "authorized_keys"
	// maxAuthorized leaves room to add the largest input to a file that is as large.
	maxAuthorized = 4 * keys.MaxSize
)

// InternalComment marks the key with which a user hops between nodes.
func InternalComment(user string) string { return user + "@soperator-internal" }

// PairFile is the name in ~/.ssh under which ssh looks for a private key of that type.
func PairFile(kind keys.Type) string { return "id_" + string(kind) }

// dotSSH is a user's open ~/.ssh.
type dotSSH struct {
	*disk.Dir
	uid int
}

func openSSH(home *disk.Dir, uid int) (dotSSH, error) {
	dir, err := home.Sub(sshDir)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return dotSSH{}, inTheWay(home.Path(sshDir), "a directory")
	} else if err != nil {
		return dotSSH{}, err
	}
	info, err := dir.Stat("")
	if err == nil && info.UID != uid && info.UID != 0 {
		err = notTheirs(dir.Path(""), info.UID)
	}
	if err != nil {
		dir.Close()
		return dotSSH{}, err
	}
	return dotSSH{dir, uid}, nil
}

// read returns "" for a file that is absent. It refuses links: a hard link
// could make root copy any file into the home.
func (s dotSSH) read(name string) (string, error) {
	info, err := s.Stat(name)
	var content []byte
	if err == nil && info.IsFile() {
		content, info, err = s.Read(name, maxAuthorized)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !info.IsFile() || info.HasOtherNames():
		return "", inTheWay(s.Path(name), "a plain file")
	case info.UID != s.uid && info.UID != 0:
		return "", notTheirs(s.Path(name), info.UID)
	}
	return string(content), nil
}

// pair looks for a key pair. The public half may be missing or damaged.
func (s dotSSH) pair(kind keys.Type) (exists bool, public []keys.Public, err error) {
	if !s.Has(PairFile(kind)) {
		return false, nil, nil
	}
	text, err := s.read(PairFile(kind) + ".pub")
	public, _ = keys.Parse([]byte(text))
	return true, public, err
}

func inTheWay(path, want string) error {
	return hint.With(fmt.Errorf("%s is a link, or not %s", path, want), "move it away and try again")
}

func notTheirs(path string, uid int) error {
	return hint.With(fmt.Errorf("%s belongs to uid %d, not to the user", path, uid), "chown it, if it is meant to be the user's")
}

func setUpSSH(home *disk.Dir, t Task, write writer) error {
	if !home.Has(sshDir) {
		made, err := home.Mkdir(sshDir)
		if err != nil {
			return err
		}
		made.Close()
	}
	ssh, err := openSSH(home, t.UID)
	if err != nil {
		return err
	}
	defer ssh.Close()
	old, err := ssh.read(authorizedKeys)
	if err == nil {
		err = ssh.Own(t.attr(0o700))
	}
	if err != nil {
		return err
	}
	add := t.Add
	if t.Pair != "" {
		internal, err := ssh.ensurePair(t, write)
		if err != nil {
			return err
		}
		for _, key := range internal {
			add = append(slices.Clip(add), key.String())
		}
	}
	return write(ssh.Dir, authorizedKeys, []byte(editKeys(old, t, add)), t.attr(0o600))
}

// ensurePair never replaces a private key.
func (s dotSSH) ensurePair(t Task, write writer) ([]keys.Public, error) {
	if exists, public, err := s.pair(t.Pair); exists {
		return public, err
	}
	pair, err := keys.Generate(t.Pair, InternalComment(t.User))
	if err != nil {
		return nil, err
	}
	// The private half is last, so that a pair which has it is whole.
	if err := write(s.Dir, PairFile(t.Pair)+".pub", []byte(pair.Public.String()+"\n"), t.attr(0o644)); err != nil {
		return nil, err
	}
	return []keys.Public{pair.Public}, write(s.Dir, PairFile(t.Pair), pair.Private, t.attr(0o600))
}

// editKeys drops the task's keys from an authorized_keys file, adds the lines
// whose keys it lacks, and ends it with the records of what sources granted.
// Every other line is the user's business, and stays.
func editKeys(text string, t Task, add []string) string {
	var out strings.Builder
	dropped, have, present := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, fingerprint := range t.Drop {
		dropped[fingerprint] = true
	}
	grants, prefix := Grants{}, grantPrefix(t.User, t.UID)
	for line := range strings.Lines(text) {
		if grants.read(prefix, line) {
			continue
		} else if key, usable := keys.Stored(line); key != nil {
			fingerprint := key.Fingerprint()
			if dropped[fingerprint] {
				continue
			}
			present[fingerprint], have[fingerprint] = true, have[fingerprint] || usable
		}
		out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
	}
	for _, line := range add {
		if key, _ := keys.Stored(line); key != nil && !have[key.Fingerprint()] {
			present[key.Fingerprint()], have[key.Fingerprint()] = true, true
			out.WriteString(line + "\n")
		}
	}
	if t.Grant != nil {
		grants.change(*t.Grant)
	}
	grants.keepOnly(present)
	return out.String() + grants.lines(prefix)
}
