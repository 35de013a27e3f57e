# Few build machines have a PMU, so the hardware counters are tested on an emulated one.
ARM64 := $(O)/arm64

.PHONY: arm64 test-arm64

# The sysroot's own search order would find libcgroup.a before the shared library.
arm64: ## cross-build the program for arm64, into build/arm64
	deploy/install-packages.sh deploy/packages.txt tests/vm/packages.txt
	sysroot=$$(tests/vm/sysroot.sh) && \
	$(submake) O=$(ARM64) CC="$(CLANG) --target=aarch64-linux-gnu --sysroot=$$sysroot" \
		LDFLAGS='-fuse-ld=lld -L=/usr/lib/aarch64-linux-gnu' \
		all $(addprefix $(ARM64)/tests/workloads/,enter leaves steps pmu_hog waiter)

test-arm64: arm64 ## test hardware counters in arm64 guests with an emulated PMU; K=WORD picks tests
	deploy/install-packages.sh tests/packages.txt
	ARM64=$(ARM64) PYTHONPATH=tests/integration $(PYTEST) tests/vm/test_arm64.py \
		$(if $(K),-k '$(K)')
