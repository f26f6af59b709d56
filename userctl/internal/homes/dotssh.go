package homes

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"sagent/sshd/keys"
	"sagent/userctl/internal/disk"
)

const (
	sshDir         = ".ssh"
	authorizedKeys = "authorized_keys"
	// secondKeys is read by sshd too, by default. Keys are taken out of it, and never put in.
	secondKeys = "authorized_keys2"
)

// InternalComment marks the key with which a user hops between nodes.
func InternalComment(user string) string { return user + "@soperator-internal" }

// PairFile is the name in ~/.ssh under which ssh looks for a private key of that type.
func PairFile(kind keys.Type) string { return "id_" + string(kind) }

// dotSSH is a user's ~/.ssh.
type dotSSH struct {
	*disk.Dir // nil where sshd would find no directory
	access
	info   disk.Info
	linked bool
	// unwritable says why no key can be put here.
	unwritable error
}

func (a access) openSSH(home *disk.Dir) (s dotSSH, err error) {
	s.access = a
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	switch s.info, err = home.Stat(sshDir); {
	case errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err != nil:
		return s, err
	case s.info.IsLink() && !a.asOwner:
		return s, unsafeForRoot(home.Path(sshDir), "is a link")
	case s.info.IsLink():
		var at disk.Location
		if at, err = a.root.Follow(a.path + "/" + sshDir); err == nil {
			s.Dir, err = at.Enter()
		}
		s.linked = true
	default:
		s.Dir, err = home.Enter(sshDir)
	}
	if leadsNowhere(err) {
		s.unwritable = inTheWay(home.Path(sshDir), "a directory, or a link to one")
		return s, nil
	} else if err != nil {
		return s, err
	}
	if s.info, err = s.Stat(""); err == nil {
		err = s.validate()
	}
	return s, err
}

func (s *dotSSH) validate() error {
	switch {
	case s.info.UID == s.uid:
		return nil
	case s.linked:
		s.unwritable = linkToOthers(s.path+"/"+sshDir, s.info.UID)
		return nil
	case s.info.UID != 0:
		if s.unwritable = notTheirs(s.Path(""), s.info.UID); !s.asOwner {
			return s.unwritable
		}
		return nil
	}
	// It is to become the user's, who can give this name to any directory of root's in their home.
	names, err := s.Names()
	if slices.ContainsFunc(names, isForeignToSSH) {
		s.unwritable = notTheirs(s.Path(""), s.info.UID)
	}
	return err
}

func leadsNowhere(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// keyFile is a file in ~/.ssh, or the one that a link there leads to. Close it also after an error.
type keyFile struct {
	*disk.File // nil where sshd would find no regular file
	dir        *disk.Dir
	name       string
	linked     bool
	// unwritable says why no key can be put here.
	unwritable error
}

func (f keyFile) close() {
	if f.Close(); f.linked {
		f.dir.Close()
	}
}

func (s dotSSH) open(name string) (f keyFile, err error) {
	if f = (keyFile{dir: s.Dir, name: name, unwritable: s.unwritable}); s.Dir == nil {
		return f, nil
	}
	info, err := s.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case err == nil && info.IsLink() && !s.asOwner:
		return f, unsafeForRoot(s.Path(name), "is a link")
	case err == nil && info.IsLink():
		info, err = f.follow(s.access)
	}
	if leadsNowhere(err) || (err == nil && !info.IsFile()) {
		f.unwritable = inTheWay(s.Path(name), "a regular file, or a link to one")
		return f, nil
	} else if err != nil {
		return f, err
	}
	if f.File, err = f.dir.OpenFile(f.name); err != nil {
		return f, err
	}
	return f, f.validate(s.access)
}

func (f *keyFile) follow(a access) (disk.Info, error) {
	f.dir, f.linked = nil, true
	at, err := a.root.Follow(a.path + "/" + sshDir + "/" + f.name)
	if err == nil {
		f.dir, err = at.Parent().Enter()
	}
	if err != nil {
		return disk.Info{}, err
	}
	f.name = at.Base()
	return f.dir.Stat(f.name)
}

// validate judges the file that is open, which the user can no longer swap.
func (f *keyFile) validate(a access) error {
	switch {
	case f.linked && f.IsInProc():
		return unsafeForRoot(f.Path(), "is in /proc")
	case f.HasOtherNames() && !a.asOwner:
		return unsafeForRoot(f.Path(), "is a link")
	case f.UID != a.uid && a.asOwner && (f.linked || f.HasOtherNames()):
		f.unwritable = linkToOthers(a.path+"/"+sshDir+"/"+authorizedKeys, f.UID)
	case f.UID != a.uid && f.UID != 0:
		if f.unwritable = notTheirs(f.Path(), f.UID); !a.asOwner {
			return f.unwritable
		}
	case f.UID != a.uid && f.Mode&0o004 == 0:
		// It is to become the user's, who can give this name to any file of root's in their home.
		if text, err := f.ReadAll(maxReplaced); err != nil || !holdsOnlyKeys(string(text)) {
			f.unwritable = notTheirs(f.Path(), f.UID)
		}
	}
	return nil
}

// pair looks for a key pair. The public half may be missing or damaged.
func (s dotSSH) pair(kind keys.Type) (exists bool, public []keys.Public, err error) {
	if s.Dir == nil || !s.Has(PairFile(kind)) {
		return false, nil, nil
	}
	f, err := s.open(PairFile(kind) + ".pub")
	defer f.close()
	if err != nil || f.File == nil || f.Size > keys.MaxSize {
		return true, nil, err
	}
	text, err := f.ReadAll(keys.MaxSize)
	public, _ = keys.Parse(text)
	return true, public, err
}

func (a access) setUpSSH(home *disk.Dir, t Task, write writer) error {
	if !home.Has(sshDir) {
		made, err := home.Mkdir(sshDir)
		if err != nil {
			return err
		}
		made.Close()
	}
	ssh, err := a.openSSH(home)
	if err != nil {
		return err
	}
	defer ssh.Close()
	if ssh.Dir == nil {
		return cmp.Or(ssh.unwritable, inTheWay(home.Path(sshDir), "a directory"))
	}
	f, err := ssh.open(authorizedKeys)
	defer f.close()
	if err = cmp.Or(err, f.unwritable); err != nil {
		return err
	} else if err := ssh.chownToUser(t); err != nil {
		return err
	}
	if t.Pair != "" {
		internal, err := ssh.ensurePair(t, write)
		if err != nil {
			return err
		}
		for _, key := range internal {
			t.Add = append(slices.Clip(t.Add), key.String())
		}
	}
	return f.edit(t, write)
}

// chownToUser makes ~/.ssh the user's alone. One that a link leads to may serve for more, and keeps its mode.
func (s dotSSH) chownToUser(t Task) error {
	if s.linked || (s.info.UID == t.UID && s.info.GID == t.GID && s.info.Mode == 0o700) {
		return nil
	}
	return s.Own(t.attr(0o700))
}

func isForeignToSSH(name string) bool {
	name = strings.TrimPrefix(name, disk.Staged(""))
	return !slices.ContainsFunc([]string{"authorized_keys*", "known_hosts*", "config", "id_*", "*.pub"}, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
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
