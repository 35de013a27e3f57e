# The BPF programs run inside the kernel's locking code, its scheduler and its interrupts. Run this
# before loading a changed one on a machine that matters.
STORM_SECONDS ?= 600
# A spinlock is traced only from its second waiter on, and not at all by a kernel that knows that it
# is a guest. Bit 159 is the CPU feature that tells it. Preemption adds waits and interleavings.
STORM_GUEST := --cpus 4 --append 'clearcpuid=159 preempt=full' \
	$(addprefix --module ,crc32c_generic ext4 loop)
STORMS ?= storm stall_storm

.PHONY: test-storm

test-storm: vm-programs ## run storms of locks and sleeps in amd64 guests; STORM_SECONDS=600, KERNEL='6.1 6.12', OFF_CPU=1
	for kernel in $(or $(KERNEL),6.1 6.12); do for storm in $(STORMS); do \
		tests/vm/amd64.sh --repeatable --kernel $$kernel $(STORM_GUEST) \
			--timeout $$(($(STORM_SECONDS) + 400)) -- \
			env CGMETER=$(O)/cgmeter STORM_SECONDS=$(STORM_SECONDS) OFF_CPU=$(OFF_CPU) \
			PYTHONPATH=tests/integration:tests/incidents \
			/usr/bin/python3 -B tests/vm/$$storm.py || exit 1; \
	done; done
