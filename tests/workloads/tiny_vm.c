/*
 * tiny_vm: print a line, then run a KVM guest for ever. In real mode, which counts as its kernel,
 * it spins at the addresses 0x1000 and 0x2000, three to one.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define MEMORY_SIZE 0x10000

int main(void)
{
#ifdef __x86_64__
	/* mov cx, COUNT; loop $; jmp to the other */
	static const unsigned char heavy[] = { 0xb9, 0x00, 0xc0, 0xe2, 0xfe, 0xe9, 0xf8, 0x0f };
	static const unsigned char light[] = { 0xb9, 0x00, 0x40, 0xe2, 0xfe, 0xe9, 0xf8, 0xef };
	char *memory =
		mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = { .memory_size = MEMORY_SIZE,
						      .userspace_addr = (unsigned long)memory };
	int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
	int cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
	struct kvm_sregs segments;

	if (memory == MAP_FAILED || ioctl(machine, KVM_SET_USER_MEMORY_REGION, &region) < 0 ||
	    ioctl(cpu, KVM_GET_SREGS, &segments) < 0)
		err(1, "cannot make a virtual machine");
	memcpy(memory + 0x1000, heavy, sizeof(heavy));
	memcpy(memory + 0x2000, light, sizeof(light));
	segments.cs.base = segments.cs.selector = 0;
	if (ioctl(cpu, KVM_SET_SREGS, &segments) < 0 ||
	    ioctl(cpu, KVM_SET_REGS, &(struct kvm_regs){ .rip = 0x1000, .rflags = 2 }) < 0 ||
	    puts("ready") < 0 || fflush(stdout) != 0 || ioctl(cpu, KVM_RUN, 0) < 0)
		err(1, "cannot run the virtual machine");
	errx(1, "the virtual machine stopped");
#else
	errx(1, "the guest's code is for x86");
#endif
}
