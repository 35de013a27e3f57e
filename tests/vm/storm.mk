# The lock programs run inside the kernel's locking code. Run this before loading a changed one on
# a machine that matters.
STORM_SECONDS ?= 600
# A spinlock is traced only from its second waiter on, and not at all by a kernel that knows that it
# is a guest. Bit 159 is the CPU feature that tells it. Preemption adds waits and interleavings.
STORM_GUEST := --cpus 4 --append 'clearcpuid=159 preempt=full'

.PHONY: test-storm

test-storm: vm-programs ## run a lock storm in amd64 guests; STORM_SECONDS=600, KERNEL='6.1 6.12'
	for kernel in $(or $(KERNEL),6.1 6.12); do \
		tests/vm/amd64.sh --repeatable --kernel $$kernel $(STORM_GUEST) \
			--timeout $$(($(STORM_SECONDS) + 240)) -- \
			env CGMETER=$(O)/cgmeter STORM_SECONDS=$(STORM_SECONDS) \
			PYTHONPATH=tests/integration /usr/bin/python3 -B tests/vm/storm.py || exit 1; \
	done
