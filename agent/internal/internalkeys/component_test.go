package internalkeys

import (
	"encoding/json"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"sagent/agent/internal/componenttest"
	"sagent/agent/internal/helper"
	"sagent/agent/internal/lifecycle"
	"sagent/sshd/keys"
	"sagent/sshd/krl"
)

func TestMain(m *testing.M) {
	// Print would chroot, which takes root.
	componenttest.Main(m, map[string]helper.Func{ScanHelper: helper.Decode(func(root string) error {
		return Scan(root, func(r Result) { _ = json.NewEncoder(os.Stdout).Encode(r) })
	})})
}

func TestANewUsersKeyIsFound(t *testing.T) {
	root := t.TempDir()
	pair, err := keys.Generate(keys.ECDSA, "alice@soperator-internal")
	componenttest.Check(t, err, os.MkdirAll(root+"/srv/alice/.ssh", 0o755), os.Mkdir(root+"/etc", 0o755), os.WriteFile(root+"/etc/passwd", nil, 0o644))
	for name, text := range map[string]string{"authorized_keys": pair.Public.String(), "id_ecdsa.pub": pair.Public.String(), "id_ecdsa": string(pair.Private)} {
		componenttest.Check(t, os.WriteFile(root+"/srv/alice/.ssh/"+name, []byte(text+"\n"), 0o600))
	}
	var stalled atomic.Bool
	w := New(componenttest.Deps(), root, stalled.Load)
	componenttest.Start(t, w)
	componenttest.Await(t, w, `"reasons":null`)
	none := krl.Marshal(w.List())

	stalled.Store(true)
	componenttest.Check(t, os.WriteFile(root+"/etc/passwd", fmt.Appendf(nil, "alice:x:%d:%d::/srv/alice:/bin/sh\n", os.Getuid(), os.Getgid()), 0o644))
	if lifecycle.Await(t.Context(), w.Changed(), 2*firstScanPause) {
		t.Fatal("the homes were read while their volume was stalled")
	}
	stalled.Store(false)
	if !lifecycle.Await(t.Context(), w.Changed(), time.Minute) || len(krl.Marshal(w.List())) <= len(none) {
		t.Error("the key is not in the list")
	}
}
