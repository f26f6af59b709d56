package treecopy

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"sagent/internal/proptest"
)

type failer interface {
	Helper()
	Fatal(...any)
}

func check(t failer, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tempDir can be removed although it may get read-only directories.
func tempDir(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, _ error) error {
			if d.IsDir() {
				return os.Chmod(path, 0o700)
			}
			return nil
		})
	})
	return dir
}

// tree makes files from pairs of path and content. "-> x" is a symlink, "= x" a hard link, and "/" a directory.
func tree(t *testing.T, pairs ...string) string {
	t.Helper()
	dir := tempDir(t)
	for pair := range slices.Chunk(pairs, 2) {
		at := filepath.Join(dir, pair[0])
		check(t, os.MkdirAll(filepath.Dir(at), 0o755))
		switch kind, rest, _ := strings.Cut(pair[1], " "); kind {
		case "->":
			check(t, os.Symlink(rest, at))
		case "=":
			check(t, os.Link(filepath.Join(dir, rest), at))
		case "/":
			check(t, os.Mkdir(at, 0o755))
		default:
			check(t, os.WriteFile(at, []byte(pair[1]), 0o644))
		}
	}
	return dir
}

// picture describes each path below dir, by other means than the copy's own.
func picture(t failer, dir string) map[string]string {
	t.Helper()
	all, firstName := map[string]string{}, map[uint64]string{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name, stat := path[len(dir)+1:], info.Sys().(*syscall.Stat_t)
		if firstName[stat.Ino] == "" {
			firstName[stat.Ino] = name
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		note := make([]byte, 64)
		n, _ := unix.Lgetxattr(path, "user.note", note)
		all[name] = fmt.Sprintf("%v %d %.4x -> %s = %s %q", info.Mode(), info.ModTime().UnixNano(), sha256.Sum256(content), target, firstName[stat.Ino], note[:max(n, 0)])
		return err
	}))
	return all
}

func sameTrees(t failer, want, got map[string]string) {
	t.Helper()
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(got))) {
		if got[name] != want[name] {
			t.Fatal(fmt.Sprintf("%q is\n%s\nwant\n%s", name, got[name], want[name]))
		}
	}
}

func mustCopy(t failer, from, to string, opt Options) Result {
	t.Helper()
	result, err := Copy(context.Background(), Source{Dir: from}, to, opt)
	check(t, err)
	return result
}

func stat(t *testing.T, parts ...string) (s unix.Stat_t) {
	t.Helper()
	check(t, unix.Lstat(filepath.Join(parts...), &s))
	return s
}

func growTree(t *rapid.T, top string) {
	dirs, files := []string{top}, []string(nil)
	for i := range rapid.IntRange(1, 25).Draw(t, "entries") {
		at := filepath.Join(rapid.SampledFrom(dirs).Draw(t, "in"), rapid.SampledFrom([]string{"a", ".b", "c d\n", "\xff", "-"}).Draw(t, "name")+fmt.Sprint(i))
		switch kind := rapid.IntRange(0, 6).Draw(t, "kind"); {
		case kind <= 1:
			dirs = append(dirs, at)
			check(t, os.Mkdir(at, 0o755))
		case kind == 2:
			check(t, os.Symlink(rapid.SampledFrom([]string{"/", "..", "nowhere"}).Draw(t, "target"), at))
		case kind == 3:
			check(t, unix.Mkfifo(at, 0o600), os.Chmod(at, 0o666))
		case kind == 4 && files != nil:
			check(t, os.Link(rapid.SampledFrom(files).Draw(t, "of"), at))
		default:
			files = append(files, at)
			check(t, os.WriteFile(at, rapid.SliceOf(rapid.Byte()).Draw(t, "content"), 0o644))
		}
	}
	for _, at := range slices.Concat(files, dirs[1:]) {
		if rapid.Bool().Draw(t, "noted") {
			check(t, unix.Setxattr(at, "user.note", []byte(filepath.Base(at)), 0))
		}
		check(t, unix.Chmod(at, rapid.SampledFrom([]uint32{0o755, 0o500, 0o4755, 0o2750, 0o1777}).Draw(t, "mode")))
	}
}

func TestAnyTreeIsCopiedAndThenLeftAlone(t *testing.T) {
	proptest.Check(t, func(r *rapid.T) {
		from, to := tempDir(t), tempDir(t)
		growTree(r, from)
		opt, want := Options{Jobs: rapid.IntRange(1, 8).Draw(r, "jobs"), Live: rapid.Bool().Draw(r, "live"), Done: new(Tally)}, picture(r, from)
		planned := mustCopy(r, from, to, Options{DryRun: true})
		sameTrees(r, nil, picture(r, to))
		if done := mustCopy(r, from, to, opt); done.Counts != planned.Counts || len(planned.Changes) != len(want) {
			r.Fatalf("planned %v, did %v, for %d entries", planned, done, len(want))
		}
		sameTrees(r, want, picture(r, to))
		total, err := Measure(t.Context(), Source{Dir: from})
		check(r, err)
		if got, want := opt.Done.Bytes.Load(), total.Bytes.Load(); got != want || opt.Done.Entries.Load() != total.Entries.Load() {
			r.Fatalf("the tally ended at %d bytes of %d, or missed entries", got, want)
		}
		if again := mustCopy(r, from, to, Options{DryRun: true}); again.Changes != nil {
			r.Fatalf("a second run would do %v", again.Changes)
		}
		if digest(r, from) != digest(r, to) {
			r.Fatal("the copy has another digest")
		}
	})
}

func TestEachWayOfMovingDataKeepsHoles(t *testing.T) {
	from := tree(t, "holes", "start")
	f, err := os.OpenFile(filepath.Join(from, "holes"), os.O_WRONLY, 0)
	check(t, err)
	_, err = f.WriteAt([]byte(strings.Repeat("middle", 50_000)), 9<<20)
	check(t, err, f.Truncate(20<<20), f.Close())
	for _, method := range []int32{byRange, bySplice, byBuffer} {
		to := tempDir(t)
		top, err := unix.Open(to, unix.O_RDONLY, 0)
		check(t, err)
		c := &copier{Options: Options{Done: new(Tally)}, ctx: t.Context(), to: to, top: top}
		c.method.Store(method)
		check(t, walk(t.Context(), Source{Dir: from}, 1, topVisitor{c}), unix.Close(top))
		sameTrees(t, picture(t, from), picture(t, to))
		if used := stat(t, to, "holes").Blocks * 512; used > 1<<20 {
			t.Errorf("method %d: the copy takes %d bytes", method, used)
		}
		// Data where the source has a hole is a difference.
		f, err := os.OpenFile(filepath.Join(to, "holes"), os.O_WRONLY, 0)
		check(t, err)
		_, err = f.WriteAt([]byte("x"), 15<<20)
		check(t, err, f.Close())
		if got := mustCopy(t, from, to, Options{DryRun: true}).Changes; !slices.Equal(got, []Change{{Replaced, "holes"}}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestALiveCopyReplacesOnlyWhatDiffers(t *testing.T) {
	from := tree(t, "same", "1", "stamp", "2", "mode", "1", "link", "-> new", "d/new", "1", "d/twin", "= stamp", "shared", "1", "nowdir/x", "1", "nowfile", "1")
	to := tree(t, "same", "1", "stamp", "1", "mode", "1", "link", "-> old", "d/theirs", "1", "shared", "1", "nowdir", "1", "nowfile/x", "1")
	outside := filepath.Join(t.TempDir(), "shared")
	epoch := time.Unix(1, 0) // a reproducible image gives every release one time
	check(t, os.Chtimes(from+"/stamp", epoch, epoch), os.Chtimes(to+"/stamp", epoch, epoch), os.Chtimes(from+"/same", epoch, epoch),
		os.Chmod(from+"/mode", 0o700), os.Chmod(from+"/shared", 0o700), os.Link(to+"/shared", outside),
		os.WriteFile(fmt.Sprintf("%s/.sagent-new-%.8x", to, sha256.Sum256([]byte("stamp"))), []byte("left by a killed run"), 0o600))
	running, err := os.Open(to + "/stamp")
	check(t, err)
	defer running.Close()
	before, same, mode := picture(t, to), stat(t, to, "same"), stat(t, to, "mode")

	want := []Change{
		{Added, "d/new"}, {Added, "d/twin"}, {Replaced, "link"}, {Adjusted, "mode"},
		{InTheWay, "nowdir"}, {InTheWay, "nowfile"}, {Replaced, "shared"}, {Replaced, "stamp"},
	}
	if got := mustCopy(t, from, to, Options{DryRun: true}).Changes; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	sameTrees(t, before, picture(t, to))

	mustCopy(t, from, to, Options{Live: true})
	after := picture(t, from)
	delete(after, "nowdir/x")
	for _, name := range []string{"d/theirs", "nowdir", "nowfile", "nowfile/x"} {
		after[name] = before[name]
	}
	sameTrees(t, after, picture(t, to))
	if stat(t, to, "same").Ino != same.Ino || stat(t, to, "mode").Ino != mode.Ino {
		t.Error("a file with the right content was replaced")
	}
	if stat(t, outside).Mode&0o777 == 0o700 {
		t.Error("a change reached a hard link outside the target")
	}
	old := make([]byte, 1)
	if _, err := running.Read(old); err != nil || string(old) != "1" {
		t.Errorf("an open file reads %q, %v", old, err)
	}
}

func TestALiveCopyLeavesNoSymlinkDangling(t *testing.T) {
	from, to := tree(t, "lib.so", "-> lib.so.2", "lib.so.2", strings.Repeat("2", large)), tree(t, "lib.so", "-> lib.so.1", "lib.so.1", "1")
	watch, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	check(t, err)
	defer closeFD(watch)
	_, err = unix.InotifyAddWatch(watch, to, unix.IN_MOVED_TO)
	check(t, err)
	mustCopy(t, from, to, Options{Live: true, Jobs: 1})
	events := make([]byte, 4096)
	_, err = unix.Read(watch, events)
	check(t, err)
	if file, link := strings.Index(string(events), "lib.so.2\x00"), strings.Index(string(events), "lib.so\x00"); file < 0 || link < file {
		t.Error("the symlink came before its file")
	}
}

func TestNoSymlinkLeadsAWriteOut(t *testing.T) {
	for _, live := range []bool{false, true} {
		outside := tree(t, "file", "theirs", "dir/file", "theirs")
		from := tree(t, "dir/file", "ours", "dir/new", "ours", "file", "ours", "twin", "= file")
		temp := fmt.Sprintf(".sagent-new-%.8x", sha256.Sum256([]byte("file")))
		to := tree(t, "dir", "-> "+outside+"/dir", "file", "-> "+outside+"/file", "twin", "-> "+outside+"/new", temp, "-> "+outside+"/file")
		before := picture(t, outside)
		if got := mustCopy(t, from, to, Options{Live: live}).Counts; got[InTheWay] != (Count{1, "dir"}) || got[Replaced].N != 2 {
			t.Errorf("got %v", got)
		}
		sameTrees(t, before, picture(t, outside))
	}
}

func TestAnInterruptedCopyEndsAndClosesAll(t *testing.T) {
	var pairs []string
	for i := range 300 {
		pairs = append(pairs, fmt.Sprintf("%d/%d/file", i%7, i), "x")
	}
	from := tree(t, pairs...)
	open := func() int { fds, _ := os.ReadDir("/proc/self/fd"); return len(fds) }
	before, broken := open(), errors.New("broken")
	err := walk(t.Context(), Source{Dir: from}, 4, reader(func(e *entry) error {
		if e.path == "3/150/file" {
			return broken
		}
		return nil
	}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, copyErr := Copy(ctx, Source{Dir: from}, t.TempDir(), Options{})
	if !errors.Is(err, broken) || !errors.Is(copyErr, context.Canceled) || open() != before {
		t.Errorf("got %v and %v, and %d descriptors after %d", err, copyErr, open(), before)
	}
}

func TestMountPointsAreKnownOnAnyKernel(t *testing.T) {
	for dir, want := range map[string]bool{"/proc": true, "/proc/self": false, t.TempDir(): false} {
		if IsMountPoint(dir) != want || onAnotherDevice(unix.AT_FDCWD, dir) != want {
			t.Errorf("%s: want %t", dir, want)
		}
	}
}

func digest(t failer, dir string) string {
	t.Helper()
	sum, err := Digest(context.Background(), Source{Dir: dir})
	check(t, err)
	return sum
}

func TestDigestSeesAllButTimesAndHoles(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(dir string) error
		differs bool
	}{
		"time":      {func(d string) error { return os.Chtimes(d+"/a", time.Unix(1, 0), time.Unix(1, 0)) }, false},
		"hole":      {func(d string) error { return errors.Join(os.Truncate(d+"/zeros", 0), os.Truncate(d+"/zeros", 1<<20)) }, false},
		"content":   {func(d string) error { return os.WriteFile(d+"/a", []byte("2"), 0) }, true},
		"size":      {func(d string) error { return os.Truncate(d+"/zeros", 1<<19) }, true},
		"mode":      {func(d string) error { return os.Chmod(d+"/a", 0o700) }, true},
		"name":      {func(d string) error { return os.Rename(d+"/a", d+"/b") }, true},
		"link":      {func(d string) error { return errors.Join(os.Remove(d+"/l"), os.Symlink("b", d+"/l")) }, true},
		"attribute": {func(d string) error { return unix.Setxattr(d+"/a", "user.x", nil, 0) }, true},
	} {
		dir := tree(t, "a", "1", "l", "-> a", "zeros", strings.Repeat("\x00", 1<<20))
		before := digest(t, dir)
		check(t, c.change(dir))
		if got := digest(t, dir) != before; got != c.differs {
			t.Errorf("%s: the digest changed: %t", name, got)
		}
	}
}

// A jail whose stored digest changed would be refreshed under its jobs.
func TestTheDigestIsThatOfTheFirstRelease(t *testing.T) {
	dir := tree(t, "d/a", "one", "l", "-> d/a", "holes", strings.Repeat("\x00", 1<<20)+"end")
	check(t, os.Chmod(dir+"/d", 0o755), os.Chmod(dir+"/d/a", 0o644), os.Chmod(dir+"/holes", 0o644), unix.Setxattr(dir+"/d/a", "user.note", []byte("x"), 0))
	d := &digester{ctx: t.Context()}
	check(t, walk(t.Context(), Source{Dir: dir}, 2, reader(func(e *entry) error {
		e.uid, e.gid = 0, 0
		return d.add(e)
	})))
	if got := fmt.Sprintf("%x", d.sum); got != "4141bbd050c68b1c3a95991021d4f468a8cc4fd5274e0760f0f15666a379a848" {
		t.Errorf("got %s", got)
	}
}

func TestARefusedACLWidensNoRight(t *testing.T) {
	// user::rw- user:1000:rw- group::r-- mask::rw- other::---
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\xe8\x03\x00\x00" +
		"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	if got := withoutACL(0o660, acl); got != 0o640 {
		t.Errorf("got %o, want 640", got)
	}
}

func FuzzWithoutACL(f *testing.F) {
	f.Add(uint32(0o660), "\x02\x00\x00\x00\x04\x00\x04\x00\xff\xff\xff\xff")
	f.Fuzz(func(t *testing.T, mode uint32, acl string) {
		if got := withoutACL(mode, acl); got&^mode != 0 || (got^mode)&^0o070 != 0 {
			t.Errorf("%o became %o", mode, got)
		}
	})
}
