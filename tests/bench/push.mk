.PHONY: bench-push

bench-push: test-packages ## measure a node's pushes, and replay 200 nodes into VictoriaMetrics
	$(MAKE) -j$(shell nproc) all workloads
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter /usr/bin/python3 -B tests/bench/push.py $(ARGS)
