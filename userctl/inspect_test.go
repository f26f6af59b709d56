package userctl

import (
	"fmt"
	"strings"
	"testing"
)

func TestInspect(t *testing.T) {
	flaws, err := Inspect(newRoot(t, map[string]string{
		"etc/passwd":  "# note\nroot:x:0:0::/:/bin/sh\ntoor:x:0:0::/:/bin/sh\nroot:x:5:5::/:\nshort:x\nodd:x:one:1::/:\ndos:x:7:7::/:/bin/sh\r\n+@nis\n",
		"etc/shadow":  "root:$secret:1::::::\n$secret\n",
		"etc/group":   "sudo:x:27:\n",
		"etc/gshadow": "sudo:*::\n", "etc/.sagent-committed": "",
	}))
	check(t, err)
	var got strings.Builder
	for _, f := range flaws {
		fmt.Fprintf(&got, "%s:%d: %s\n", f.File, f.Line, f.Message)
	}
	const want = `/etc/passwd:0: a change to the accounts is unfinished
/etc/passwd:3: "toor" has the uid 0 of "root"
/etc/passwd:3: "toor" has no shadow entry
/etc/passwd:4: "root" is also on line 2
/etc/passwd:5: the line has 2 fields, not 7
/etc/passwd:6: the line has no number in field 3
/etc/passwd:7: the line has a Windows line end
/etc/shadow:2: the line has 1 fields, not 9
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
