// Package headroom paces the garbage collector by bytes rather than by a share of the heap.
//
// No one share suits the proxy. With small messages its heap is small, and a low share has it
// collected all the time. With large ones the heap is mostly buffers, and a high share doubles those.
package headroom

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Keep lets the heap grow by so many bytes between collections, or by half if that is more.
// It lasts as long as the process.
func Keep(bytes uint64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	if metrics.Read(live); live[0].Value.Uint64() > 0 {
		// Past 100, Go would also raise the least heap that it collects.
		debug.SetGCPercent(int(min(max(100*bytes/live[0].Value.Uint64(), 50), 100)))
	}
	runtime.AddCleanup(new(*byte), Keep, bytes) // garbage from the start, so this runs after the next collection
}
