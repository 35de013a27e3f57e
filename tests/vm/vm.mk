# The integration tests on Debian's own kernels, in emulated guests.
GUEST_PYTEST := $(PYTEST) --tb=short
# Pure cgroup v1 has no BPF sources. A hybrid host differs from v2 in its containers without v2.
V1_TESTS := $(addprefix tests/integration/test_,cadvisor.py cadvisor_disks.py counters.py \
	discovery.py profile.py usage.py)

NESTING_CPU := qemu64,+svm
# Those of the programs that read the kernel's own structs, which differ between its releases.
BPF_TESTS := $(addprefix tests/integration/test_,cgroup_iterator.py sched.py stalls.py \
	counters.py::test_a_task_that_is_moved_while_it_runs_is_charged_rightly \
	locks.py::test_a_woken_waiter_waits_for_the_cpu_and_not_for_the_lock \
	locks.py::test_threads_that_fight_each_other_are_blamed_themselves \
	profile_off_cpu.py::test_waits_have_their_stacks_whether_or_not_they_end) \
	--deselect 'test_stalls.py::test_a_stopped_process_waits_until_it_is_resumed[while watched]'

AMD64_GUESTS := test-amd64-6.1 test-amd64-6.12 test-amd64-v1 test-amd64-hybrid test-amd64-rt
in_guest = rm -rf $(O)/$@ && tests/vm/amd64.sh --timeout 1800 --repeatable --out $(O)/$@ $(1) -- \
	$(GUEST_PYTEST) $(2) $(if $(K),-k '$(K)') $(if $(GUEST_MARKED),-m '$(GUEST_MARKED)')

.PHONY: test-vm test-amd64 test-large-node test-kvm $(AMD64_GUESTS) test-amd64-6.12-bpf vm-packages vm-programs

vm-packages: test-packages
	deploy/install-packages.sh tests/vm/packages.txt

vm-programs: vm-packages
	$(submake) all workloads

test-amd64-6.1 test-amd64-6.12: test-amd64-%: vm-programs
	$(call in_guest,--kernel $*,tests/integration)

test-amd64-6.12-bpf: vm-programs
	$(call in_guest,--kernel 6.12,$(BPF_TESTS))

test-amd64-v1: vm-programs
	$(call in_guest,--kernel 6.1 --cgroup v1 --disk 8 --module bfq,$(V1_TESTS))

test-amd64-hybrid: vm-programs
	$(call in_guest,--kernel 6.1 --cgroup hybrid,tests/integration/test_v1_only.py)

test-amd64-rt: vm-programs
	$(call in_guest,--kernel 6.1-rt,tests/integration/guest_only/test_realtime.py)

test-large-node: vm-programs ## count map memory and shared writes with 192 possible CPUs, and run 100,000 threads
	$(call in_guest,--kernel 6.1 --cpus 8 --append possible_cpus=192 --memory 6144,\
		-s tests/integration/guest_only/test_large_node.py)

test-kvm: vm-programs ## profile a KVM guest inside an emulated one, beside perf kvm
	$(call in_guest,--kernel 6.1 --model $(NESTING_CPU) --module kvm_amd,\
		-s tests/integration/guest_only/test_kvm.py)

test-amd64: $(AMD64_GUESTS) ## run the integration tests on Linux 6.1 and 6.12, on cgroup v1 and hybrid, and on PREEMPT_RT

test-vm: ## run the amd64 and arm64 guests, and a short lock storm
	$(MAKE) test-storm STORM_SECONDS=15
	$(MAKE) test-amd64
	$(MAKE) test-arm64
