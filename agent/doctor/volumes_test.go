package doctor

import (
	"errors"
	"testing"

	"sagent/agent/status"
)

func TestVolumes(t *testing.T) {
	home, data := status.Volume{Path: "/home", Type: "nfs4", Source: "filer:/home"}, status.Volume{Path: "/data", Stalled: true}
	stalledHome := home
	stalledHome.Stalled = true
	of := func(all ...status.Volume) Result { return volumeFacts{volumes: all}.judge() }
	expect(t, []expectation{
		{of(), Skipped, "no network volume"},
		{of(home), OK, "answers: /home"},
		{of(home, data), Failed, "the volume at /data does not answer"},
		{of(stalledHome, data), Failed, "/home, /data do not answer\ncheck the server of filer:/home (nfs4)"},
		{volumeFacts{err: errors.New("no /proc")}.judge(), Skipped, "mount /proc"},
	})
}

func TestOnlyAVolumeThatTheChecksNeedStopsThem(t *testing.T) {
	for path, stops := range map[string]bool{"/home": true, "/jail": true, "/filer": true, "/keys": true, "/data": false, "/jail2": false} {
		daemon := &status.Status{
			Volumes: []status.Volume{{Path: path, Stalled: true}},
			Jail:    &status.Jail{Dir: "/jail", Mounts: []status.Mount{{Path: "/home", Source: new("/filer/homes")}}},
		}
		r, err := Run(t.Context(), Options{daemon: daemon, HostKeyDir: "/keys/ssh", Only: []string{"limits"}})
		if err != nil || (r.State == Failed) != stops || (r.Checks[0].Name == "volumes") != stops || r.Checks[len(r.Checks)-1].Name != "limits" {
			t.Errorf("%s: got %+v, %v", path, r, err)
		}
	}
}
