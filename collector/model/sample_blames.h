/*
 * What the waits with each key of bpf/wait_sample.h were blamed on. The kinds of wait fill this as
 * they drain their sums, and an off-CPU profile gets its leaf frames from it. For the collecting
 * thread.
 */
#pragma once

#include "model/frame.h"

struct sample_blames;

struct blame_share {
	const char *resource;
	enum cause cause;
	const char *culprit; /* its name, as `why` prints it; may be NULL */
	double share;
};

struct sample_blames *sample_blames_new(void);
void sample_blames_free(struct sample_blames *blames);
/* Takes the row's cause and time. The resource's text must last. Either culprit may be NULL. */
void sample_blames_add(struct sample_blames *blames, uint64_t key, const char *resource,
		       const struct wait_row *row, const struct unit *culprit,
		       const char *host_culprit);
/* Where some of a key's time may turn out to be no wait: that share of its samples is dropped. */
void sample_blames_add_total(struct sample_blames *blames, uint64_t key, uint64_t ns);
/* Takes the names that the culprits have now. */
void sample_blames_rename(struct sample_blames *blames, const struct units *units);
void sample_blames_list(const struct sample_blames *blames, uint64_t key,
			void (*each)(const struct blame_share *share, void *context),
			void *context);
/* From now on new blame replaces a key's old one. Keys without any for that long are forgotten. */
void sample_blames_turn(struct sample_blames *blames, uint64_t keep_ns);
