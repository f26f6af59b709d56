package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"sagent/internal/hint"
)

// run starts the program as a transient unit, and removes the unit afterwards.
func (m *manager) run(ctx context.Context, p program, user string) (int, error) {
	u := m.newUnits()
	unit, settings := u.service, m.settings(p, user, u)

	// This process can die without cleaning up, as when its pod is deleted. A second
	// unit then reads the end of a pipe, and takes the first one with it.
	var others []systemd.PropertyCollection
	theirs, lifeline, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer theirs.Close()
	defer lifeline.Close()
	if sh, err := onHost(m.host, func() (string, error) { return lookPath("sh") }); err == nil {
		argv := []string{"sh", "-c", "read -r line || " + u.stopScript()}
		others = append(others, systemd.PropertyCollection{Name: u.lifeline, Properties: service("Lifeline of "+unit, sh, argv, theirs)})
		settings = append(settings, systemd.PropBindsTo(u.lifeline))
	}
	defer func() {
		if m.stop(unit); u.holder != unit {
			m.stop(u.holder)
		}
		_, _ = lifeline.WriteString("done\n") // the pipe has room, and a reader
		for _, other := range others {
			m.stop(other.Name)
		}
	}()

	if err := m.start(ctx, unit, settings, others); err != nil {
		return 0, err
	}
	all := m.processTreeOf(u.holder)
	status, err := m.await(ctx, unit)
	if err == nil {
		err = all.awaitOutput(ctx, p)
	}
	if (err != nil || p.shell) && m.reconnect(context.WithoutCancel(ctx)) == nil {
		all.stop()
	}
	return status, err
}

// start returns a noUnit only when it is sure that the program has not run and never will.
func (m *manager) start(ctx context.Context, unit string, settings []systemd.Property, others []systemd.PropertyCollection) error {
	queue := func(ctx context.Context, ended chan<- string) (int, error) {
		return m.StartTransientUnitAux(ctx, unit, "fail", settings, others, ended)
	}
	m.watch(unit)
	err := m.job(queue)
	// Under SELinux the bus may refuse to carry the descriptors, and hang up.
	if (isRefusal(err) || (err != nil && !m.Connected())) && !m.direct {
		m.Close()
		m.direct = true
		if m.dial(ctx) == nil {
			err = m.job(queue)
		}
	}
	switch reply, _ := errors.AsType[dbus.Error](err); {
	case err == nil, reply.Name == managerName+".UnitExists": // from the first try
		return nil
	case isRefusal(err):
		return noUnit{fmt.Errorf("the host's systemd refused the unit: %w", err)}
	}
	return hint.With(fmt.Errorf("the host's systemd did not start %s: %w", unit, err), "see the host's journal")
}

func isRefusal(err error) bool {
	reply, replied := errors.AsType[dbus.Error](err)
	return errors.Is(err, errJobFailed) || (replied && !strings.HasSuffix(reply.Name, ".NoReply") && !strings.Contains(reply.Name, ".Time"))
}

// await returns the status of the unit's program, or ctx's error.
func (m *manager) await(ctx context.Context, unit string) (int, error) {
	// The ticker is for the signals that a broken connection loses.
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for path := unitPath(unit); ; {
		if m.reconnect(ctx) == nil {
			if status, ended := m.status(unit); ended {
				return status, nil
			}
		}
		for changed, signals := false, m.signals; !changed; {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			case <-ticker.C:
				changed = true
			case signal, open := <-signals:
				if changed = open && signal.Path == path; !open {
					signals = nil
				}
			}
		}
	}
}

func (m *manager) status(unit string) (status int, ended bool) {
	const exited = 1 // CLD_EXITED
	state, err := property[string](m, unit, "Unit", "SubState")
	if err != nil || (state != "exited" && state != "dead" && state != "failed") {
		return 0, false
	}
	number, numberErr := property[int32](m, unit, "Service", "ExecMainStatus")
	how, howErr := property[int32](m, unit, "Service", "ExecMainCode")
	switch {
	case howErr != nil || numberErr != nil:
		return 0, false
	case how == exited:
		return int(number), true
	case how == 0: // somebody stopped the unit, and its record is gone
		return 128 + int(syscall.SIGTERM), true
	}
	return 128 + int(number), true
}

func (m *manager) processTreeOf(unit string) processTree {
	// Errors here mean that no process is left.
	members := func() (pids []int) {
		processes, _ := ask[[]struct {
			Cgroup  string
			PID     uint32
			Command string
		}](m, managerPath, managerName+".Manager.GetUnitProcesses", unit)
		for _, p := range processes {
			pids = append(pids, int(p.PID))
		}
		return pids
	}
	return processTree{m.host.Proc, members, func(sig syscall.Signal) {
		ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
		defer cancel()
		_ = m.KillUnitWithTarget(ctx, unit, systemd.All, int32(sig))
	}}
}

// stop ignores errors: the unit is gone already, or the lifeline will end it.
func (m *manager) stop(unit string) {
	_ = m.job(func(ctx context.Context, ended chan<- string) (int, error) {
		return m.StopUnitContext(ctx, unit, "replace", ended)
	})
}
