/* This architecture's registers: which the kernel is asked for, and their numbers in DWARF. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#define REGISTERS_MASK 0xff01ffULL /* all but the flags and segments */
#define REGISTERS_IN_KERNEL_ORDER 0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15
#define REGISTER_COUNT 17
#define REGISTER_SPARE 3 /* the dynamic linker keeps its frame's address here */
#define REGISTER_FP 6
#define REGISTER_SP 7
#define REGISTER_PC 16
#define REGISTER_RETURN 16
#define CODE_ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
#define REGISTERS_MASK 0x1ffffffffULL
#define REGISTERS_IN_KERNEL_ORDER                                                                 \
	0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, \
		25, 26, 27, 28, 29, 30, 31, 32
#define REGISTER_COUNT 33
#define REGISTER_SPARE 19
#define REGISTER_FP 29
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_RETURN 30
#define CODE_ADDRESS_MASK ((1ULL << 48) - 1) /* pointer authentication signs the bits above */
#else
#error "the profiler knows the registers of x86-64 and arm64 only"
#endif
