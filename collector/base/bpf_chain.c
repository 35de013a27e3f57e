#include "base/bpf_chain.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#include "base/macros.h"

static const uint32_t slot;
/* Those that have a link and a tail call. */
static LIST_HEAD(, bpf_attachment) callers;

static struct bpf_attachment *find_caller(const struct bpf_program *program)
{
	struct bpf_attachment *each;

	LIST_FOREACH(each, &callers, callers)
		if (!each->callee && strcmp(bpf_program__section_name(each->program),
					    bpf_program__section_name(program)) == 0)
			return each;
	return NULL;
}

static int link_program(struct bpf_attachment *attachment)
{
	attachment->link = bpf_program__attach(attachment->program);
	if (!attachment->link)
		return -errno;
	if (attachment->tail_call)
		LIST_INSERT_HEAD(&callers, attachment, callers);
	return 0;
}

static void unlink_if_unused(struct bpf_attachment *attachment)
{
	if (!attachment->link || attachment->is_wanted || attachment->callee)
		return;
	bpf_link__destroy(TAKE_PTR(attachment->link));
	if (attachment->tail_call)
		LIST_REMOVE(attachment, callers);
}

static int start_calling(struct bpf_attachment *caller, struct bpf_attachment *callee)
{
	int fd = bpf_program__fd(callee->program);
	int err = bpf_map__update_elem(caller->tail_call, &slot, sizeof(slot), &fd, sizeof(fd), 0);

	if (err < 0)
		return err;
	caller->callee = callee;
	callee->caller = caller;
	return 0;
}

static void stop_calling(struct bpf_attachment *caller)
{
	bpf_map__delete_elem(caller->tail_call, &slot, sizeof(slot), 0);
	TAKE_PTR(caller->callee)->caller = NULL;
	unlink_if_unused(caller);
}

int bpf_chain_attach(struct bpf_attachment *attachment, const struct bpf_program *program,
		     const struct bpf_map *tail_call)
{
	attachment->program = program;
	attachment->tail_call = tail_call;
	attachment->is_wanted = true;
	return bpf_chain_repair(attachment);
}

int bpf_chain_repair(struct bpf_attachment *attachment)
{
	struct bpf_attachment *caller;

	if (!attachment->is_wanted || attachment->link || attachment->caller)
		return 0;
	caller = attachment->tail_call ? NULL : find_caller(attachment->program);
	return caller && start_calling(caller, attachment) == 0 ? 0 : link_program(attachment);
}

void bpf_chain_detach(struct bpf_attachment *attachment)
{
	attachment->is_wanted = false;
	if (attachment->caller)
		stop_calling(attachment->caller);
	unlink_if_unused(attachment);
}

void bpf_chain_done(struct bpf_attachment *attachment)
{
	bpf_chain_detach(attachment);
	if (!attachment->callee)
		return;
	link_program(attachment->callee);
	stop_calling(attachment);
}
