package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const (
	managerName = "org.freedesktop.systemd1"
	managerPath = "/org/freedesktop/systemd1"

	busSocket = "/run/dbus/system_bus_socket"
	// ownSocket works also where the bus is broken or absent. It is the second
	// choice, since there systemd sends the signals of all units to everybody.
	ownSocket = "/run/systemd/private"
	// answerLimit is how long systemd may take over one request.
	answerLimit = 25 * time.Second
	// helloLimit is how long it may take on each socket to show that it is alive.
	helloLimit = 5 * time.Second
)

var (
	errNoSystemd = errors.New("the host has no systemd")
	errJobFailed = errors.New("its job failed")
)

// manager is a connection to the host's systemd.
type manager struct {
	*systemd.Conn
	host    *Host
	bus     *dbus.Conn
	signals chan *dbus.Signal
	version int
	direct  bool // on its own socket
}

func (h *Host) connect(ctx context.Context) (*manager, error) {
	if _, err := onHost(h, func() (fs.FileInfo, error) { return os.Stat("/run/systemd/system") }); err != nil {
		return nil, errNoSystemd
	}
	m := &manager{host: h}
	return m, m.dial(ctx)
}

func (m *manager) dial(ctx context.Context) error {
	if !m.direct && m.dialAt(ctx, busSocket) == nil {
		return nil
	}
	m.direct = true
	return m.dialAt(ctx, ownSocket)
}

func (m *manager) dialAt(ctx context.Context, path string) error {
	socket, err := onHost(m.host, func() (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Name: path, Net: "unix"})
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, helloLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	var conn *systemd.Conn
	var version string
	bus, err := dbus.DialUnix(socket)
	if err == nil {
		err = bus.Auth([]dbus.Auth{dbus.AuthExternal("0")})
	}
	if err == nil && !m.direct {
		err = bus.Hello()
	}
	if err == nil {
		// The library asks for two connections, but one does both jobs.
		conn, err = systemd.NewConnection(func() (*dbus.Conn, error) { return bus, nil })
	}
	if err == nil {
		version, err = conn.GetManagerProperty("Version")
	}
	if err != nil {
		_ = socket.Close()
		if ctx.Err() != nil {
			err = fmt.Errorf("no answer in %s", helloLimit)
		}
		return err
	}
	m.Conn, m.bus, m.signals = conn, bus, make(chan *dbus.Signal, 64)
	bus.Signal(m.signals)
	_, _ = fmt.Sscanf(strings.TrimLeft(version, `"v`), "%d", &m.version) // 0 counts as old
	return nil
}

// reconnect repairs the connection, which a restart of the bus or of systemd ends.
func (m *manager) reconnect(ctx context.Context) error {
	if m.Connected() {
		return nil
	}
	return m.dial(ctx)
}

// job queues a job and waits for its end.
func (m *manager) job(queue func(context.Context, chan<- string) (int, error)) error {
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	ended := make(chan string, 1)
	if _, err := queue(ctx, ended); err != nil {
		return err
	}
	select {
	case result := <-ended:
		if result == "failed" {
			return errJobFailed
		} else if result != "done" {
			return fmt.Errorf("its job ended as %q", result)
		}
	case <-m.bus.Context().Done(): // the job goes on, and the unit's state will tell
	case <-ctx.Done():
		return fmt.Errorf("its job did not end in %s", answerLimit)
	}
	return nil
}

// watch asks the bus for the signals of one unit. If that fails, polling will do.
func (m *manager) watch(unit string) {
	if !m.direct {
		_ = m.bus.AddMatchSignal(dbus.WithMatchObjectPath(unitPath(unit)))
		m.bus.Object(managerName, managerPath).Go(managerName+".Manager.Subscribe", dbus.FlagNoReplyExpected, nil)
	}
}

func unitPath(name string) dbus.ObjectPath {
	return dbus.ObjectPath("/org/freedesktop/systemd1/unit/" + systemd.PathBusEscape(name))
}

// ask calls a method that returns one value.
func ask[T any](m *manager, path dbus.ObjectPath, method string, args ...any) (value T, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	err = m.bus.Object(managerName, path).CallWithContext(ctx, method, 0, args...).Store(&value)
	return value, err
}

func property[T any](m *manager, unit, kind, name string) (T, error) {
	return ask[T](m, unitPath(unit), "org.freedesktop.DBus.Properties.Get", managerName+"."+kind, name)
}
