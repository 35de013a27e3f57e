// stacks MODE MILLISECONDS: spends its time in one known stack, and prints that as the Go runtime
// sees it. It imports little, so that it builds fast with an empty cache.
package main

import (
	"os"
	"runtime"
	"strconv"
	"time"
)

var (
	deadline time.Time
	sink     uint64
	modes    = map[string]func(){
		"inlined": outer,
		"deep":    func() { descend(80) },
		"clock":   readClock,
		"garbage": allocate,
	}
)

//go:noinline
func hasTime() bool { return time.Until(deadline) > 0 }

// A leaf without a frame, whose caller a walk by frame pointers would skip.
//
//go:noinline
func spin(value uint64) uint64 { return squares(value) }

func squares(value uint64) uint64 {
	for i := 0; i < 1000000; i++ {
		value *= value
	}
	return value
}

//go:noinline
func printCallers() {
	counters := make([]uintptr, 200)
	frames := runtime.CallersFrames(counters[:runtime.Callers(2, counters)])
	separator := "["
	for more := true; more; separator = "," {
		var frame runtime.Frame
		frame, more = frames.Next()
		os.Stdout.WriteString(separator + "[" + strconv.Quote(frame.Function) + "," +
			strconv.Quote(frame.File) + "," + strconv.Itoa(frame.Line) + "]")
	}
	os.Stdout.WriteString("]\n")
}

//go:noinline
func work() {
	for printCallers(); hasTime(); {
		sink = spin(sink)
	}
}

func inner()  { work() }
func middle() { inner() }

//go:noinline
func outer() { middle() }

// Its frames together are larger than the copy of the stack.
//
//go:noinline
func descend(depth int) byte {
	var room [512]byte
	room[depth] = byte(depth)
	if depth == 0 {
		outer()
		return 0
	}
	return room[descend(depth-1)]
}

// The runtime calls the vDSO on the thread's own stack.
//
//go:noinline
func readClock() {
	for printCallers(); hasTime(); {
	}
}

type node struct{ next *node }

var kept [1 << 16]*node

//go:noinline
func allocate() {
	for printCallers(); hasTime(); {
		for i := range kept {
			kept[i] = &node{&node{}}
		}
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	deadline = time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
	modes[os.Args[1]]()
}
