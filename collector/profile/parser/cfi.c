/* Reduces what libdw makes of .eh_frame to rules that need no interpreter. */
#include <dwarf.h>

#include "profile/parser/child.h"

#define PLT_OPERATIONS 9

static const struct unwind_rule unsupported = { BASE_UNSUPPORTED };

static bool add(struct unwind_rule *rule, int64_t amount)
{
	return rule->loads ? !__builtin_add_overflow(rule->then_add, amount, &rule->then_add)
			   : !__builtin_add_overflow(rule->offset, amount, &rule->offset);
}

static bool start_from(struct unwind_rule *rule, uint64_t number, uint64_t offset)
{
	/* libdw puts the frame's address first in every expression, used or not. */
	bool is_first = rule->base >= REGISTER_COUNT && !rule->offset && !rule->loads;

	*rule = (struct unwind_rule){ number };
	return is_first && number < REGISTER_COUNT && add(rule, (int64_t)offset);
}

static bool apply(struct unwind_rule *rule, const Dwarf_Op *op, bool *is_address)
{
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return start_from(rule, op->atom - DW_OP_breg0, op->number);
	switch (op->atom) {
	case DW_OP_call_frame_cfa:
		rule->base = BASE_FRAME;
		return true;
	case DW_OP_bregx:
		return start_from(rule, op->number, op->number2);
	case DW_OP_regx:
		*is_address = false;
		return start_from(rule, op->number, 0);
	case DW_OP_plus_uconst:
		return add(rule, (int64_t)op->number);
	case DW_OP_deref:
		return !TAKE(rule->loads, true);
	case DW_OP_stack_value:
		*is_address = false;
		return true;
	default:
		return false;
	}
}

static struct unwind_rule reduce(const Dwarf_Op *ops, size_t count, bool is_address)
{
	struct unwind_rule rule = unsupported;

	for (size_t i = 0; i < count; i++)
		if (!apply(&rule, &ops[i], &is_address))
			return unsupported;
	return is_address && TAKE(rule.loads, true) ? unsupported : rule;
}

static struct unwind_rule frame_rule(Dwarf_Frame *frame, uint64_t address)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) != 0)
		return unsupported;
	/* One expression covers x86-64's whole PLT: each entry pushes a word at the same point. */
	if (count == PLT_OPERATIONS && ops[0].atom == DW_OP_breg7 && ops[1].atom == DW_OP_breg16 &&
	    ops[5].atom == DW_OP_ge) {
		bool has_pushed = (int)(address & 15) >= ops[4].atom - DW_OP_lit0;

		return (struct unwind_rule){ REGISTER_SP,
					     .offset = (int32_t)ops[0].number + 8 * has_pushed };
	}
	return reduce(ops, count, false);
}

static struct unwind_rule register_rule(Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
		return unsupported;
	if (count > 0)
		return reduce(ops, count, true);
	/* libdw calls some callee-saved registers undefined when they are merely untouched. */
	return (struct unwind_rule){ ops && number == REGISTER_RETURN ? BASE_UNDEFINED : number };
}

bool cfi_describe(Dwarf_CFI *cfi, uint64_t address, struct unwind_rules *ret)
{
	_cleanup_free_ Dwarf_Frame *frame = NULL;
	bool is_signal_frame = false;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0 ||
	    dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != REGISTER_RETURN)
		return false;
	*ret = (struct unwind_rules){
		.is_signal_frame = is_signal_frame,
		.frame = frame_rule(frame, address),
		.return_address = register_rule(frame, REGISTER_RETURN),
		.fp = register_rule(frame, REGISTER_FP),
		.spare = register_rule(frame, REGISTER_SPARE),
	};
	ret->are_known =
		ret->frame.base != BASE_UNSUPPORTED && ret->return_address.base != BASE_UNSUPPORTED;
	return ret->are_known;
}
