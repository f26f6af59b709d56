package supervise

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// forkTimeout is ample for a process that runs at all.
const forkTimeout = 10 * time.Second

// Forker is the daemon's end of a socket to a child that forks on its behalf.
// What that child starts has its namespaces, and is the daemon's own child all
// the same. Joining a mount namespace instead would take the capability SYS_CHROOT.
type Forker struct{ conn *net.UnixConn }

// NewForker also returns the child's end, for ServeForks.
func NewForker() (*Forker, *os.File, error) {
	conn, theirs, err := socketPair(unix.SOCK_SEQPACKET)
	return &Forker{conn}, theirs, err
}

func socketPair(kind int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours := os.NewFile(uintptr(fds[0]), "socket")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		_ = unix.Close(fds[1])
		return nil, nil, err
	}
	unixConn, _ := conn.(*net.UnixConn)
	return unixConn, os.NewFile(uintptr(fds[1]), "socket"), nil
}

// Close makes ServeForks return.
func (f *Forker) Close() { _ = f.conn.Close() }

// Notify calls the child's notified function.
func (f *Forker) Notify() error {
	_ = f.conn.SetWriteDeadline(time.Now().Add(forkTimeout))
	_, err := f.conn.Write([]byte{0})
	return err
}

// wireRequest carries arguments and variables as bytes, since they need not be UTF-8.
type wireRequest struct {
	Request   forkRequest
	Argv, Env [][]byte
}

func convert[To, From string | []byte](all []From) (converted []To) {
	for _, each := range all {
		converted = append(converted, To(each))
	}
	return converted
}

type forkReply struct {
	PID   int
	Errno syscall.Errno
}

// fork sends a new socket and the three streams, and then the request on that socket.
func (f *Forker) fork(request forkRequest, stdio [3]*os.File) (pid int, err error) {
	conn, theirs, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	deadline := time.Now().Add(forkTimeout)
	_, _ = conn.SetDeadline(deadline), f.conn.SetWriteDeadline(deadline)
	_, _, err = f.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(theirs.Fd()), int(stdio[0].Fd()), int(stdio[1].Fd()), int(stdio[2].Fd())), nil)
	_ = theirs.Close()
	var reply forkReply
	if err == nil {
		wire := wireRequest{request, convert[[]byte](request.Argv), convert[[]byte](request.Env)}
		wire.Request.Argv, wire.Request.Env = nil, nil
		err = cmp.Or(json.NewEncoder(conn).Encode(wire), json.NewDecoder(conn).Decode(&reply))
	}
	if err != nil {
		return 0, fmt.Errorf("the child that starts it does not answer: %w", err)
	} else if reply.Errno != 0 {
		return 0, reply.Errno
	}
	return reply.PID, nil
}

// ServeForks answers a Forker until that is closed, or the daemon has died.
func ServeForks(socket *os.File, notified func()) error {
	for {
		control := make([]byte, unix.CmsgSpace(4*4))
		n, size, _, _, err := unix.Recvmsg(int(socket.Fd()), []byte{0}, control, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return err
		}
		if messages, _ := unix.ParseSocketControlMessage(control[:size]); len(messages) == 0 {
			notified()
		} else if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 4 {
			var files [4]*os.File
			for i, fd := range fds {
				files[i] = os.NewFile(uintptr(fd), "")
			}
			forkForDaemon(files[0], [3]*os.File(files[1:]))
			for _, f := range files {
				_ = f.Close()
			}
		}
	}
}

func forkForDaemon(conn io.ReadWriter, stdio [3]*os.File) {
	var wire wireRequest
	if json.NewDecoder(conn).Decode(&wire) != nil {
		return
	}
	request := wire.Request
	request.Argv, request.Env = convert[string](wire.Argv), convert[string](wire.Env)
	request.Cloneflags |= unix.CLONE_PARENT
	pid, err := request.fork(stdio)
	errno, _ := errors.AsType[syscall.Errno](err)
	if json.NewEncoder(conn).Encode(forkReply{pid, errno}) != nil && pid > 0 {
		_ = unix.Kill(pid, unix.SIGKILL) // the daemon has given up, and would not supervise it
	}
}
