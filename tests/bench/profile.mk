.PHONY: bench-profile

$(O)/tests/bench/order: $(O)/obj/tests/bench/order.o $(O)/libcgmeter.a
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -Wl,--wrap=store_take,--wrap=store_give_back -o $@ $^

bench-profile: ## measure the ordering queue, and what continuous profiling costs; ARGS=SECONDS
	deploy/install-packages.sh deploy/packages.txt tests/packages.txt
	$(submake) all workloads $(O)/tests/bench/order
	$(O)/tests/bench/order
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter /usr/bin/python3 -B tests/bench/profile_cost.py $(ARGS)
