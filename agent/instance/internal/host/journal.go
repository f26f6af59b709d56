package host

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"sagent/internal/shellwords"
)

// record tells the host's journal, or else its syslog, who enters, from where and for what.
// go-systemd's journal package can only write to the pod's own socket.
func (h *Host) record(e Entry) error {
	worker, _ := os.Hostname() // this thread is the pod's
	what := cmp.Or(e.Command, shellwords.Join(e.Argv...), "a login shell")
	message := fmt.Sprintf("%s entered from %s through %s: %.1000q", e.User, cmp.Or(e.From, "the pod"), worker, what)

	var entry []byte
	for _, field := range [][2]string{
		{"MESSAGE", message}, {"PRIORITY", "5"}, {"SYSLOG_FACILITY", "10"}, {"SYSLOG_IDENTIFIER", "sagent"},
		{"SAGENT_USER", e.User}, {"SAGENT_FROM", e.From}, {"SAGENT_WORKER", worker},
		{"SAGENT_COMMAND", what[:min(len(what), 128<<10)]}, // a datagram's size is limited
	} {
		// In this form a value can hold any byte, so none can add a field.
		entry = binary.LittleEndian.AppendUint64(append(entry, field[0]+"\n"...), uint64(len(field[1])))
		entry = append(entry, field[1]+"\n"...)
	}
	err := h.send("/run/systemd/journal/socket", entry)
	if errors.Is(err, fs.ErrNotExist) {
		err = h.send("/dev/log", []byte("<85>sagent: "+message))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the host keeps no log
	}
	return err
}

func (h *Host) send(socket string, datagram []byte) error {
	conn, err := onHost(h, func() (*net.UnixConn, error) {
		return net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket, Net: "unixgram"})
	})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err = conn.SetDeadline(time.Now().Add(2 * time.Second)); err == nil {
		_, err = conn.Write(datagram)
	}
	return err
}
