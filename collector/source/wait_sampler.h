/*
 * The programs and maps of bpf/off_cpu.bpf.c, through which the kinds of wait feed an off-CPU
 * profile. It must start before those kinds load their programs, and stop after they have stopped.
 */
#pragma once

#include "base/error.h"
#include "bpf/wait_sample.h"
#include "model/sample_blames.h"

struct bpf_object;

/* All zeros: no waits are sampled. */
struct wait_sampler {
	uint32_t frequency;
	struct sample_blames *blames;
	struct off_cpu_bpf *bpf;
	uint64_t lost; /* as last reported */
};

int wait_sampler_start(struct wait_sampler *sampler, uint32_t frequency, const char *proc,
		       struct error *error);
void wait_sampler_stop(struct wait_sampler *sampler);
/* Before an object that includes bpf/wait_sample.bpf.h is loaded. */
int wait_sampler_share_maps(const struct wait_sampler *sampler, struct bpf_object *object);
/* From now on the waits in these v2 cgroups are not sampled, as far as there is room for them. */
void wait_sampler_ignore(const struct wait_sampler *sampler, const uint64_t *ids, size_t count);
/* Drops the samples that have no stack yet. */
void wait_sampler_forget(const struct wait_sampler *sampler);
/* How many samples have found no room since the last call. */
uint64_t wait_sampler_take_lost(struct wait_sampler *sampler);
/* They stay the sampler's. */
struct wait_descriptors wait_sampler_descriptors(const struct wait_sampler *sampler);
