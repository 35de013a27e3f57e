.PHONY: bench

$(O)/tests/bench/collection_io: $(O)/obj/tests/bench/collection_io.o $(OBJECTS)
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) $(LDLIBS)

bench: ## measure the agent's cost beside perf's; ARGS='--rounds 7 --without locks'
	deploy/install-packages.sh deploy/packages.txt tests/packages.txt tests/bench/packages.txt
	$(submake) all workloads $(O)/tests/bench/collection_io
	perf=$$(tests/bench/build-perf.sh) && PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter \
		/usr/bin/python3 -B tests/bench/cost.py --perf "$$perf" $(ARGS)
