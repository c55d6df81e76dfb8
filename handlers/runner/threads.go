package runner

import "runtime"

// manyAtOnce is how many calls in flight make a second thread worth having.
const manyAtOnce = 8

// fitThreads gives an attempt one thread, since handing a call between two costs more than
// relaying it, and a second only while many calls are in flight.
func fitThreads(inFlight int) {
	if inFlight < manyAtOnce {
		runtime.GOMAXPROCS(1)
	} else {
		runtime.GOMAXPROCS(2)
	}
}
