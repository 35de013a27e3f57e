#include "wait/kernel_symbols.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/diagnose.h"
#include "base/text.h"

/* Modules come in bursts, and a reading that failed would fail again at once. */
#define RELOAD_PAUSE_NS (2 * NS_PER_SECOND)

struct kernel_symbols {
	unsigned int users;
	char *proc;
	struct symbols *symbols;
	uint64_t modules_hash; /* of the modules that the symbols cover */
	uint64_t compared_at_ns;
	bool is_outdated;
	struct buf scratch;
	struct {
		pthread_t thread;
		bool running;
		atomic_bool done;
		uint64_t started_ns;
		uint64_t modules_hash;
		struct symbols *symbols;
		int err;
	} reload;
};

static struct kernel_symbols *instance;

DEFINE_CLEANUP(struct kernel_symbols *, kernel_symbols_put)

static void *reload(void *context)
{
	struct kernel_symbols *shared = context;

	pthread_setname_np(pthread_self(), "cgmeter-symbols");
	shared->reload.err = symbols_load(shared->proc, &shared->reload.symbols);
	atomic_store(&shared->reload.done, true);
	return NULL;
}

static int start_reload(struct kernel_symbols *shared, uint64_t modules_hash)
{
	int err;

	shared->reload.modules_hash = modules_hash;
	atomic_store(&shared->reload.done, false);
	err = -pthread_create(&shared->reload.thread, NULL, reload, shared);
	shared->reload.running = err == 0;
	return err;
}

static void finish_reload(struct kernel_symbols *shared)
{
	pthread_join(shared->reload.thread, NULL);
	shared->reload.running = false;
	if (!shared->reload.symbols)
		return;
	symbols_free(shared->symbols);
	shared->symbols = TAKE_PTR(shared->reload.symbols);
	shared->modules_hash = shared->reload.modules_hash;
}

int kernel_symbols_get(const char *proc, struct kernel_symbols **ret, struct error *error)
{
	_cleanup_(kernel_symbols_putp) struct kernel_symbols *shared = NULL;
	int err;

	if (instance && text_equal(instance->proc, proc)) {
		instance->users++;
		*ret = instance;
		return 0;
	}
	shared = calloc(1, sizeof(*shared));
	if (!shared)
		return error_no_memory(error);
	shared->users = 1;
	shared->proc = strdup(proc);
	if (!shared->proc)
		return error_no_memory(error);
	err = start_reload(shared, symbols_modules_hash(proc, &shared->scratch));
	if (err < 0)
		return error_set(error, err, "cannot start a thread: %s", ERRNO_TEXT(err));
	instance = shared;
	*ret = TAKE_PTR(shared);
	return 0;
}

bool kernel_symbols_are_loading(const struct kernel_symbols *shared)
{
	return !shared->symbols && !atomic_load(&shared->reload.done);
}

int kernel_symbols_await(struct kernel_symbols *shared, struct error *error)
{
	const char *proc = shared->proc;
	int err;

	if (shared->symbols)
		return 0;
	if (shared->reload.running)
		finish_reload(shared);
	err = shared->reload.err;
	if (err == -EPERM)
		return error_set(error, err,
				 "%s/kallsyms hides its addresses; run with CAP_SYSLOG, and with "
				 "the sysctl kernel.kptr_restrict below 2",
				 proc);
	if (err == -EMFILE || err == -ENFILE)
		return error_set(error, err, "cannot read %s/kallsyms: %s", proc, ERRNO_TEXT(err));
	if (err < 0)
		return error_set(error, err,
				 "cannot read the kernel's symbols from %s/kallsyms: %s; it takes "
				 "CONFIG_KALLSYMS=y and a /proc that does not mask the file",
				 proc, strerror(-err));
	return 0;
}

void kernel_symbols_put(struct kernel_symbols *shared)
{
	if (!shared || --shared->users > 0)
		return;
	if (instance == shared)
		instance = NULL;
	if (shared->reload.running)
		finish_reload(shared);
	symbols_free(shared->symbols);
	buf_done(&shared->scratch);
	free(shared->proc);
	free(shared);
}

const struct symbols *kernel_symbols_refresh(struct kernel_symbols *shared)
{
	uint64_t now_ns = clock_monotonic_ns(), modules_hash;

	if (shared->symbols && now_ns - shared->compared_at_ns < KERNEL_SYMBOLS_DRAIN_NS)
		return shared->symbols;
	shared->compared_at_ns = now_ns;
	modules_hash = symbols_modules_hash(shared->proc, &shared->scratch);
	if (shared->reload.running && atomic_load(&shared->reload.done))
		finish_reload(shared);
	shared->is_outdated = modules_hash != shared->modules_hash;
	if (shared->is_outdated && !shared->reload.running &&
	    now_ns - shared->reload.started_ns >= RELOAD_PAUSE_NS) {
		shared->reload.started_ns = now_ns;
		start_reload(shared, modules_hash);
	}
	return shared->symbols;
}

const struct symbols *kernel_symbols_table(const struct kernel_symbols *shared)
{
	return shared->symbols;
}

bool kernel_symbols_are_outdated(const struct kernel_symbols *shared)
{
	return shared->is_outdated;
}

/* A new module may lie where an old one was, so outdated symbols hold only for the kernel. */
const char *kernel_symbols_caller(const struct kernel_symbols *shared, int32_t frame)
{
	if (shared->is_outdated && !span_has(shared->symbols->image, call_place(frame)))
		return NULL;
	return symbols_function(shared->symbols, call_place(frame));
}
