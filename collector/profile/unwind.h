/* Walks a copy of a user stack, by the parser's rules where there are any, else by frame
 * pointer. */
#pragma once

#include "profile/record.h"
#include "profile/registers.h"

/* A rule's base is a register's DWARF number, or one of these. */
enum {
	BASE_FRAME = 253, /* the canonical frame address: the caller's stack pointer */
	BASE_UNDEFINED,
	BASE_UNSUPPORTED,
};

/* The value is base + offset, or with `loads`, what is stored there plus `then_add`. */
struct unwind_rule {
	uint8_t base;
	uint8_t loads;
	int16_t then_add;
	int32_t offset;
};

/* How to get from one instruction to its caller. They come from the parser, so any bytes may. */
struct unwind_rules {
	uint8_t are_known;
	uint8_t is_signal_frame;
	uint8_t keeps_frame_pointer; /* although the rules do not start from it */
	uint8_t switches_stack; /* the caller is on another, where only the frame pointer leads */
	struct unwind_rule frame, return_address, fp, spare;
};

struct unwinder {
	const struct sample_record *sample;
	uint64_t registers[REGISTER_COUNT];
	uint64_t known; /* a bit for each register */
	uint64_t stack_start, first_fp;
	const uint64_t *chain, *chain_end; /* the user part of the kernel's frame pointer walk */
	bool follows_chain;
	bool is_exact; /* the program counter is the instruction's own, not a return address */
	bool is_cut;   /* the walk ended because the copy did */
};

/* False if the sample has no user half. */
bool unwinder_start(struct unwinder *unwinder, const struct sample_record *sample);
/* An address inside the current frame's instruction. */
uint64_t unwinder_address(const struct unwinder *unwinder);
/* Goes to the caller, if there is one. The rules are those of the current address, or NULL. */
bool unwinder_step(struct unwinder *unwinder, const struct unwind_rules *rules);
