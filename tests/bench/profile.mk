.PHONY: bench-profile

$(O)/tests/bench/ordered_queue: $(O)/obj/tests/bench/ordered_queue.o $(O)/libcgmeter.a
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

bench-profile: ## measure the ordering queue, and what continuous profiling costs; ARGS=SECONDS
	$(MAKE) test-packages
	$(submake) all workloads $(O)/tests/bench/ordered_queue
	$(O)/tests/bench/ordered_queue
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter /usr/bin/python3 -B tests/bench/profile_cost.py $(ARGS)
