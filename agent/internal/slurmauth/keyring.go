package slurmauth

// keyring decides when a new key replaces the one in use. A key that the
// controller accepts is never given up for one that it has not accepted.
type keyring struct {
	inUse   Key
	waiting *Key // the file's content, while that differs
}

// offer takes the file's latest content, and reports whether it has changed.
func (r *keyring) offer(k Key) bool {
	if k.equal(r.newest()) {
		return false
	}
	r.waiting = &k
	if k.equal(r.inUse) {
		r.waiting = nil
	}
	return true
}

func (r *keyring) newest() Key {
	if r.waiting != nil {
		return *r.waiting
	}
	return r.inUse
}

// canSwitchNow reports whether the waiting key can go in untried: it is a JWKS
// that signs as the present one does.
func (r *keyring) canSwitchNow() bool {
	return r.waiting != nil && r.waiting.signsLike(r.inUse)
}

// candidates is the order in which to try the keys. A plain key is tried only
// once the old one fails. A JWKS can hold both keys, so it goes first.
func (r *keyring) candidates() []Key {
	switch {
	case r.waiting == nil:
		return []Key{r.inUse}
	case r.waiting.jwks:
		return []Key{*r.waiting, r.inUse}
	}
	return []Key{r.inUse, *r.waiting}
}

// shouldSwitch reports whether the controller's acceptance of k calls for the switch.
func (r *keyring) shouldSwitch(accepted Key) bool {
	return r.waiting != nil && r.waiting.equal(accepted)
}

func (r *keyring) switchOver() {
	r.inUse, r.waiting = *r.waiting, nil
}
