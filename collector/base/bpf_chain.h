/*
 * Attaches the programs of the busiest tracepoints. The kernel calls a tracepoint's only program
 * directly, and several through a loop of indirect calls. So a program that finds one of ours
 * attached there is run by that one's tail call instead.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

struct bpf_link;
struct bpf_map;
struct bpf_program;

/* All zeros is detached. It must not move while it is attached. */
struct bpf_attachment {
	const struct bpf_program *program;
	const struct bpf_map *tail_call;
	struct bpf_link *link;
	struct bpf_attachment *caller, *callee;
	bool is_wanted;
	LIST_ENTRY(bpf_attachment) callers;
};

/*
 * Does nothing if it is attached. tail_call is the array whose first program this one ends by
 * calling, or NULL. Such a program stays attached for as long as it has one to call, so it needs an
 * off switch of its own.
 */
int bpf_chain_attach(struct bpf_attachment *attachment, const struct bpf_program *program,
		     const struct bpf_map *tail_call);
void bpf_chain_detach(struct bpf_attachment *attachment);
/*
 * For before a program with a tail call is freed. The one that it calls gets a link of its own, and
 * for an instant runs twice for each event.
 */
void bpf_chain_done(struct bpf_attachment *attachment);
/* That link can fail. So whoever has a program without a tail call tries again with this. */
int bpf_chain_repair(struct bpf_attachment *attachment);
