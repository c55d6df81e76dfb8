package cli

import "sync"

// raiseHeapFloor gives a control plane room for garbage. It keeps little in memory, and the
// collector's pace follows what is kept, so under load it would run every few requests. These
// bytes count as kept, but are never touched and so never resident.
var raiseHeapFloor = sync.OnceValue(func() []byte { return make([]byte, 24<<20) })
