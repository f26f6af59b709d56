package userctl

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSettingsMeanWhatTheyDoToShadowAndAdduser(t *testing.T) {
	for _, c := range []struct {
		defs, conf string
		uid        *int
		want       []string
	}{
		{"UID_MIN 0x8000", "", nil, []string{"a:x:32768:"}},
		{"UID_MIN 0100000", "", nil, []string{"a:x:32768:"}},
		{"", "FIRST_UID=040000", nil, []string{"a:x:40000:"}},
		{"PASS_MIN_DAYS never\nPASS_MAX_DAYS 0x10\nPASS_WARN_AGE -7", "", nil, []string{fmt.Sprintf("a:$h:%d::16::::\n", today())}},
		{"", "USERGROUPS=false\nGROUPHOMES=false\nLETTERHOMES=off", nil, []string{"a:x:1000:100::/home/a:"}},
		{"", "", new(60000), []string{"a:165536:65536\n"}},
		{"", "", new(60001), []string{"bob:100000:65536\nEND"}},
		{"", "FIRST_UID=70000\nLAST_UID=80000", nil, []string{"a:x:70000:", "bob:100000:65536\nEND"}},
		{"SUB_UID_DETERMINISTIC yes", "", new(1003), []string{"a:296608:65536\n"}},
		{"SUB_UID_DETERMINISTIC yes", "", new(10154), []string{"a:600016544:65536\n"}},
		{"SUB_UID_DETERMINISTIC yes", "", new(10155), []string{"bob:100000:65536\nEND"}},
		{"SUB_UID_STORE_BY_UID yes", "", new(1003), []string{"\n1003:165536:65536\n"}},
	} {
		m := Manager{Root: newRoot(t, map[string]string{"etc/login.defs": c.defs, "etc/adduser.conf": c.conf})}
		_, _, err := m.Create(t.Context(), Request{Name: "a", UID: c.uid, PasswordHash: "$h", NoHome: true})
		check(t, err)
		contains(t, read(t, m.Root+"/etc", "passwd", "shadow", "subuid")+"END", c.want...)
		_, err = m.Remove(t.Context(), "a", Removal{Force: true})
		if check(t, err); read(t, m.Root, "etc/subuid") != "bob:100000:65536\n" {
			t.Errorf("%+v: a removed user keeps subordinate ids", c)
		}
	}
}

func TestSetgidHome(t *testing.T) {
	root := newRoot(t, map[string]string{"etc/adduser.conf": "SETGID_HOME=yes\nDIR_MODE=750"})
	_, err := createAt(t.Context(), root, ownRequest())
	check(t, err)
	if info, err := os.Stat(root + "/home/alice"); err != nil || info.Mode() != os.ModeDir|os.ModeSetgid|0o750 {
		t.Errorf("got %v, %v", info, err)
	}
}

// An SELinux label goes the same way, but only root can set one.
func TestAnAccountFileKeepsItsACL(t *testing.T) {
	// user::rw- user:1000:r-- group::--- mask::r-- other::---
	const name, acl = "system.posix_acl_access", "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe8\x03\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	root := teamRoot(t, nil)
	check(t, unix.Setxattr(root+"/etc/shadow", name, []byte(acl), 0))
	_, err := Manager{Root: root}.Lock(t.Context(), "bob")
	check(t, err)
	for _, file := range []string{"/etc/shadow", "/etc/shadow-"} {
		got := make([]byte, len(acl))
		if _, err := unix.Getxattr(root+file, name, got); err != nil || string(got) != acl {
			t.Errorf("%s has %q, %v", file, got, err)
		}
	}
}
