package slurmauth

import (
	"fmt"

	"sagent/internal/hint"
)

// readKey looks for a new key. It reads the file rather than watch it, since
// a Secret changes by a symlink swap two levels up, and NFS sends no events.
func (w *watch) readKey() {
	key, err := w.cfg.KeyFile.Read()
	if err != nil {
		w.reportKey(err)
		return
	}
	if w.keys.offer(key) {
		w.diagnosed = diagnosis{}
		if w.keys.waiting != nil {
			w.Log.Info("the key file changed; the old key stays in use until the controller accepts the new one",
				"file", w.cfg.KeyFile.Path)
		}
	}
	if w.keys.canSwitchNow() || (w.keys.waiting != nil && w.whyUnwatched() != "") {
		w.switchKey()
	} else if !w.installFailed || w.keys.waiting == nil {
		w.reportKey(nil)
	}
}

func (w *watch) switchKey() {
	err := w.installKey(w.keys.newest())
	if w.installFailed = err != nil; w.installFailed {
		w.reportKey(hint.With(fmt.Errorf("cannot hand the new key to sackd: %w", err), "check that /run has room"))
		return
	}
	w.keys.switchOver()
	w.sackdHealth.keyChanged()
	w.reportKey(nil)
	w.Log.Info("switched to the new key")
}

func (w *watch) reportKey(err error) {
	if err != nil {
		err = fmt.Errorf("%w; the last good key stays in use", err)
	}
	if w.reportFault(&w.keyFault, err) {
		w.Log.Info("the key file is good again")
	}
	w.update(func(s *state) { s.keyWaiting = w.keys.waiting != nil })
}
