#include "source/process_scan.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/worker.h"

#define PATIENCE_NS (100 * NS_PER_MS)
/* In /proc/PID/stat, counted from the one after the name. */
#define START_TIME_FIELD 20

struct sought {
	uint64_t unit_id;
	char name[NAME_MAX + 2]; /* of its cgroup, after a slash */
	pid_t pid;
	uint64_t start_ticks;
};

struct process_scan {
	struct job job;
	struct worker *worker;
	bool is_running;
	process_found_fn *found;
	void *context;
	ARRAY(struct sought) units;
	char proc[];
};

bool process_is_in_cgroup(const char *cgroups_text, const char *path)
{
	const char *name = strrchr(path, '/');

	for (const char *at = cgroups_text; (at = strstr(at, name)); at++)
		if (strchr("/\n", at[strlen(name)]))
			return true;
	return false;
}

static bool read_of_process(DIR *proc, pid_t pid, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "%d/%s", pid, name);
	return file_read_small(dirfd(proc), path, text, size) > 0;
}

/* The largest number if the process has gone. */
static uint64_t start_ticks_of(DIR *proc, pid_t pid)
{
	char text[1024];
	const char *at =
		read_of_process(proc, pid, "stat", text, sizeof(text)) ? strrchr(text, ')') : NULL;

	for (int field = 0; at && field < START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : UINT64_MAX;
}

/* The lowest pid would not do: pids wrap, and a later process may be in a nested namespace. */
static void run(struct job *job)
{
	struct process_scan *scan = (struct process_scan *)job;
	_cleanup_(closedirp) DIR *proc = opendir(scan->proc);
	const struct dirent *entry;
	char text[4096];

	while (proc && (entry = readdir(proc))) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid <= 0 || !read_of_process(proc, pid, "cgroup", text, sizeof(text)))
			continue;
		array_for_each(unit, &scan->units) {
			uint64_t start_ticks = process_is_in_cgroup(text, unit->name)
						       ? start_ticks_of(proc, pid)
						       : UINT64_MAX;

			if (start_ticks < unit->start_ticks) {
				unit->start_ticks = start_ticks;
				unit->pid = pid;
			}
		}
	}
}

static void finish(struct job *job)
{
	struct process_scan *scan = (struct process_scan *)job;

	array_for_each(unit, &scan->units)
		if (unit->pid)
			scan->found(scan->context, unit->unit_id, unit->pid);
	free(scan->units.items);
	scan->units = (typeof(scan->units)){};
	scan->is_running = false;
}

static void destroy(struct job *job)
{
	free(((struct process_scan *)job)->units.items);
	free(job);
}

int process_scan_new(const char *proc, struct loop *loop, process_found_fn *found, void *context,
		     struct process_scan **ret)
{
	_cleanup_free_ struct process_scan *scan = malloc(sizeof(*scan) + strlen(proc) + 1);
	int err;

	if (!scan)
		return -ENOMEM;
	*scan = (struct process_scan){ { run, finish, destroy },
				       .found = found,
				       .context = context };
	strcpy(scan->proc, proc);
	err = worker_new("cgmeter-procs", loop, &scan->worker);
	if (err == 0)
		*ret = TAKE_PTR(scan);
	return err;
}

void process_scan_free(struct process_scan *scan)
{
	struct worker *worker;

	if (!scan)
		return;
	worker = scan->worker;
	if (scan->is_running)
		worker_cancel(worker, &scan->job);
	else
		destroy(&scan->job);
	worker_free(worker);
}

bool process_scan_is_running(const struct process_scan *scan)
{
	return scan->is_running;
}

void process_scan_add(struct process_scan *scan, const struct unit *unit)
{
	struct sought *sought = array_append(&scan->units);

	if (!sought)
		return;
	*sought = (struct sought){ unit->id, .start_ticks = UINT64_MAX };
	snprintf(sought->name, sizeof(sought->name), "%s", strrchr(unit->path, '/'));
}

void process_scan_run(struct process_scan *scan)
{
	scan->is_running = true;
	worker_submit(scan->worker, &scan->job);
	worker_await_for(scan->worker, PATIENCE_NS);
}
