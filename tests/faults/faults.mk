# Libraries that the tests preload into the agent, to add faults to the real system calls.
workloads: $(patsubst %.c,$(O)/%.so,$(wildcard tests/faults/*.c))

$(O)/tests/faults/%.so: tests/faults/%.c
	$(call say,CC,$<)
	mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 $(WARNINGS) -shared -fPIC -o $@ $<
