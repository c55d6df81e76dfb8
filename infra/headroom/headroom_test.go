package headroom_test

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/infra/headroom"
)

func awaitPercent(t *testing.T, want uint64) {
	t.Helper()
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.GC() {
		if metrics.Read(percent); percent[0].Value.Uint64() == want {
			return
		}
	}
	t.Fatalf("the share stays at %d%%, want %d%%", percent[0].Value.Uint64(), want)
}

func TestTheShareFollowsTheHeap(t *testing.T) {
	headroom.Keep(8 << 20)
	buffer := make([]byte, 64<<20)
	awaitPercent(t, 50)
	runtime.KeepAlive(buffer)
	awaitPercent(t, 100)
}
