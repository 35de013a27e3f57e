/* What no record tells: the tasks that were there before, or while records were being lost. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "profile/tasks.h"

/* The next entry that is a number, or 0. */
static uint32_t next_number(DIR *dir)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
			return strtoul(entry->d_name, NULL, 10);
	return 0;
}

static uint64_t next_field(char **at, int base)
{
	uint64_t value = strtoull(*at, at, base);

	*at += **at != '\0';
	return value;
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH". Returns the path if it is code. */
static const char *parse_mapping(char *at, struct mmap_record *map)
{
	at[strcspn(at, "\n")] = '\0';
	map->start = next_field(&at, 16);
	map->end = next_field(&at, 16);
	if (strlen(at) < strlen("rwxp ") || at[2] != 'x')
		return NULL;
	at += strlen("rwxp ");
	map->offset = next_field(&at, 16);
	map->device = next_field(&at, 16) << 32;
	map->device |= next_field(&at, 16);
	map->inode = next_field(&at, 10);
	return at + strspn(at, " ");
}

/* Through a thread, as the first one has no mappings once it has exited. */
static bool read_mappings(struct tasks *tasks, struct process *process, uint32_t tid,
			  bool *ret_denied)
{
	_cleanup_(fclosep) FILE *file = NULL;
	_cleanup_free_ char *line = NULL;
	bool has_any = false;
	char path[PATH_MAX];
	struct stat status;
	size_t size = 0;

	snprintf(path, sizeof(path), "%s/%u/ns/mnt", tasks->files->proc, tid);
	if (stat(path, &status) == 0)
		process->mount_namespace = status.st_ino;
	snprintf(path, sizeof(path), "%s/%u/maps", tasks->files->proc, tid);
	file = fopen(path, "re");
	*ret_denied |= !file && (errno == EACCES || errno == EPERM);
	while (file && getline(&line, &size, file) > 0) {
		struct mmap_record map = {};
		const char *name = parse_mapping(line, &map);

		if (!TAKE(has_any, true))
			process_unmap_all(process);
		if (name)
			process_map(tasks, process, &map, name);
	}
	return has_any;
}

static void read_process(struct tasks *tasks, uint32_t pid, bool (*go_on)(void *context),
			 void *context, bool *ret_denied)
{
	_cleanup_(closedirp) DIR *dir = NULL;
	bool has_mappings = false;
	char path[PATH_MAX], name[128];

	snprintf(path, sizeof(path), "%s/%u/task", tasks->files->proc, pid);
	dir = opendir(path);
	for (uint32_t tid; dir && (tid = next_number(dir)) && go_on(context);) {
		struct thread *thread = tasks_thread(tasks, pid, tid);

		if (!thread)
			return;
		thread->ended_ns = 0;
		snprintf(path, sizeof(path), "%u/comm", tid);
		if (file_read_small(dirfd(dir), path, name, sizeof(name)) >= 0)
			snprintf(thread->name, sizeof(thread->name), "%.15s", name);
		has_mappings =
			has_mappings || read_mappings(tasks, thread->process, tid, ret_denied);
	}
}

void tasks_scan(struct tasks *tasks, bool (*go_on)(void *context), void *context)
{
	_cleanup_(closedirp) DIR *dir = opendir(tasks->files->proc);
	uint64_t now_ns = clock_monotonic_ns();
	unsigned int denied = 0;
	struct thread *thread;

	if (!dir)
		return;
	idmap_for_each(thread, &tasks->threads)
		thread->ended_ns = thread->ended_ns ?: now_ns;
	for (uint32_t pid; (pid = next_number(dir)) && go_on(context);) {
		bool was_denied = false;

		read_process(tasks, pid, go_on, context, &was_denied);
		denied += was_denied;
	}
	/* One process, such as init, may be shielded from all. A policy on the agent hides many. */
	tasks->was_denied = denied > 1;
}
