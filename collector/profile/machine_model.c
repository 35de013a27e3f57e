#include "profile/machine_model.h"

#include "base/clock.h"

void machine_model_init(struct machine_model *machine, const char *proc)
{
	machine->files.proc = machine->binaries.parser.proc = proc;
	machine->tasks.files = &machine->files;
	machine->binaries.tasks = &machine->tasks;
	machine->guest.binaries = &machine->binaries;
}

void machine_model_done(struct machine_model *machine)
{
	binaries_done(&machine->binaries);
	tasks_done(&machine->tasks);
	files_done(&machine->files);
	kernel_map_done(&machine->kernel);
	lbr_stitcher_done(&machine->stitcher);
	cgroup_paths_done(&machine->cgroups);
}

void machine_model_apply(struct machine_model *machine, const struct record *record)
{
	if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT ||
	    (record->type == PERF_RECORD_COMM && record->is_exec))
		lbr_stitcher_forget(&machine->stitcher, record->tid);
	if (record->type == PERF_RECORD_KSYMBOL)
		kernel_map_apply(&machine->kernel, record);
	else if (record->type != PERF_RECORD_CGROUP)
		tasks_apply(&machine->tasks, record);
	else if (machine->cgroup_mount)
		cgroup_paths_add(&machine->cgroups, record->cgroup_id, record->text);
}

/* The last place is kept for a note. */
static bool has_room(const struct call_chain *chain)
{
	return chain->depth < PROFILE_DEPTH_MAX - 1;
}

static void add_note(struct call_chain *chain, const char *note)
{
	chain->frames[chain->depth++] = (struct stack_frame){ CODE_NOTE, .function = note };
}

static void add_kernel_frames(const struct machine_model *machine,
			      const struct sample_record *sample, struct call_chain *chain)
{
	const uint64_t *at = sample->chain, *end = at + sample->chain_length;

	if (at == end || *at++ != (uint64_t)PERF_CONTEXT_KERNEL)
		return;
	for (; at < end && *at < (uint64_t)PERF_CONTEXT_MAX && has_room(chain); at++) {
		struct stack_frame frame =
			kernel_map_frame(&machine->kernel, *at - (chain->depth > 0));

		/* Without symbols, one frame says as much as twenty. */
		if (chain->depth == 0 || machine->kernel.symbols)
			chain->frames[chain->depth++] = frame;
	}
}

static struct stack_frame user_frame(const struct mapping *mapping, const struct site *site,
				     uint64_t address)
{
	struct stack_frame frame = { CODE_JIT, "[jit]", .function = "[jit]" };

	if (mapping->file && !(site && site->is_jit))
		frame = (struct stack_frame){ CODE_USER, mapping->file->path,
					      site ? site->build_id : NULL,
					      address - mapping->start + mapping->offset };
	if (site && site->rules.is_signal_frame && site->line_count == 0)
		frame.function = "[signal]";
	if (site) {
		frame.lines = site->lines;
		frame.line_count = site->line_count;
	}
	return frame;
}

/*
 * glibc's clone() and clone3() end their rules just before the system call, since parent and child
 * go on with different stacks. In the parent, whose result is not 0, those rules still hold.
 */
static const struct site *site_before_clone(struct machine_model *machine, struct process *process,
					    const struct mapping *mapping,
					    const struct unwinder *unwinder)
{
#ifdef __x86_64__
	const uint64_t system_call_size = 2, result_register = 0;
	uint64_t before = unwinder_address(unwinder) - system_call_size - 1;
	const struct site *site;

	if (!mapping->file || before < mapping->start || !unwinder->registers[result_register])
		return NULL;
	site = binaries_find(&machine->binaries, process, mapping, before);
	return site && site->rules.are_known ? site : NULL;
#else
	(void)machine, (void)process, (void)mapping, (void)unwinder;
	return NULL;
#endif
}

static void add_user_frames(struct machine_model *machine, struct process *process,
			    const struct sample_record *sample, struct call_chain *chain)
{
	struct unwinder unwinder;
	size_t first = chain->depth;
	bool goes_on = unwinder_start(&unwinder, sample);

	while (goes_on && has_room(chain)) {
		uint64_t address = unwinder_address(&unwinder);
		const struct mapping *mapping = process ? process_find(process, address) : NULL;
		const struct site *site;

		if (!mapping) {
			add_note(chain, chain->depth == first ? "[unknown]" : "[truncated]");
			return;
		}
		site = binaries_find(&machine->binaries, process, mapping, address);
		chain->frames[chain->depth++] = user_frame(mapping, site, address);
		if (chain->depth == first + 1 && site && !site->rules.are_known)
			site = site_before_clone(machine, process, mapping, &unwinder) ?: site;
		goes_on = unwinder_step(&unwinder, site ? &site->rules : NULL);
	}
	if (goes_on || unwinder.is_cut)
		add_note(chain, "[truncated]");
}

static bool is_outermost(const struct site *site)
{
	return site && site->rules.are_known && site->rules.return_address.base == BASE_UNDEFINED;
}

/*
 * The leaf is the sampled instruction. The innermost call's target, which perf takes, may be a PLT
 * entry or a function that has left by a tail call. A stack that does not fill the ring can still
 * be incomplete: the ring was empty when sampling began, and older kernels clear it at each switch.
 */
static void add_lbr_frames(struct machine_model *machine, struct process *process,
			   const struct record *record, struct call_chain *chain)
{
	uint64_t addresses[1 + PROFILE_DEPTH_MAX];
	const struct site *site = NULL;
	struct unwinder unwinder;
	size_t count, done;

	if (!unwinder_start(&unwinder, &record->sample))
		return;
	addresses[0] = unwinder_address(&unwinder);
	count = 1 + lbr_stitcher_calls(&machine->stitcher, record, addresses + 1);
	for (done = 0; done < count && has_room(chain); done++) {
		uint64_t address = addresses[done];
		const struct mapping *mapping = process ? process_find(process, address) : NULL;

		if (!mapping)
			break;
		site = binaries_find(&machine->binaries, process, mapping, address);
		chain->frames[chain->depth++] = user_frame(mapping, site, address);
	}
	if (done < count || !is_outermost(site))
		add_note(chain, done == 0 ? "[unknown]" : "[truncated]");
}

void machine_model_resolve(struct machine_model *machine, const struct record *record,
			   struct call_chain *ret)
{
	const struct sample_record *sample = &record->sample;
	struct process *process = idmap_get(&machine->tasks.processes, record->pid);
	const struct thread *thread = idmap_get(&machine->tasks.threads, record->tid);

	ret->cgroup_id = sample->cgroup_id;
	ret->cgroup_path = cgroup_paths_find(&machine->cgroups, sample->cgroup_id);
	ret->thread_name = thread && thread->name[0] ? thread->name : "[unknown]";
	ret->weight = sample->period;
	ret->depth = 0;
	binaries_tidy(&machine->binaries, clock_monotonic_ns());
	if (sample->in_guest_kernel)
		ret->frames[ret->depth++] =
			guest_map_frame(&machine->guest, record->pid, sample->ip);
	if (sample->in_guest) {
		add_note(ret, "[guest]");
		return;
	}
	add_kernel_frames(machine, sample, ret);
	if (sample->lbr)
		add_lbr_frames(machine, process, record, ret);
	else
		add_user_frames(machine, process, sample, ret);
	if (ret->depth == 0)
		add_note(ret, "[unknown]");
}
