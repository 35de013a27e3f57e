/* The order of the kinds in a table, and the advice that several places share. */
#include "wait/words.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

const char *advice_on_memory_limit(enum platform platform)
{
	static const char *const advice[PLATFORMS] = {
		[PLATFORM_CGROUP] = "Raise its memory limit (memory.max)",
		[PLATFORM_POD] = "Raise its memory limit (resources.limits.memory)",
		[PLATFORM_DOCKER] = "Raise its memory limit (`docker update --memory`)",
		[PLATFORM_PODMAN] = "Raise its memory limit (`podman update --memory`)",
		[PLATFORM_SERVICE] = "Raise its memory limit (MemoryMax=)",
	};

	return advice[platform];
}

void write_limit(const struct wait_finding *finding, const char *resource, const char *amount,
		 int64_t level, struct buf *out)
{
	bool is_of_pod = level == 1 && finding->platform == PLATFORM_POD;
	const char *owner = is_of_pod ? "its pod's" : level > 0 ? "the" : "its";
	char path[PATH_MAX];

	buf_printf(out, "%s %s limit%s%s", owner, resource, amount[0] ? " of " : "", amount);
	if (level <= 0 || is_of_pod)
		return;
	snprintf(path, sizeof(path), "%s", finding->path);
	for (int64_t left = level; left > 0 && strrchr(path, '/'); left--)
		*strrchr(path, '/') = '\0';
	buf_printf(out, " on %s", basename(path));
}

void advise_on_shared_limit(struct buf *out)
{
	buf_add_text(out, "Raise that limit, or make those who share it use less. `cgmeter stat` "
			  "shows who uses it.");
}

void advise_on_stolen_time(const struct wait_finding *finding, struct buf *out)
{
	if (finding->cause == CAUSE_HYPERVISOR)
		buf_add_text(out,
			     "The hypervisor gives this machine less CPU time than it asks for. "
			     "No container here is to blame: look at the machine's CPU credits, or "
			     "move it to a less busy host.");
	else if (finding->has_culprit)
		buf_add_text(out, "The kernel handles its packets or I/O on this unit's CPUs, and "
				  "no CPU limit applies to that. "
				  "Limit its traffic, or steer the interrupts to other CPUs (IRQ "
				  "affinity, RPS).");
	else
		buf_add_text(out,
			     "/proc/softirqs and /proc/interrupts show which interrupts these are. "
			     "Steer them to other CPUs (IRQ affinity, RPS).");
}

const char *resource_name(int resource)
{
	return wait_kinds[resource]->resource;
}

const struct wait_words *resource_words(int resource)
{
	return wait_kinds[resource]->words;
}

static int column_of(int kind)
{
	int order = wait_kinds[kind]->words->column_order, column = 0;

	for (int other = 0; other < WAIT_KINDS; other++) {
		int other_order = wait_kinds[other]->words->column_order;

		column += other_order < order || (other_order == order && other < kind);
	}
	return column;
}

int wait_kind_in_column(int column)
{
	int kind = 0;

	while (kind < WAIT_KINDS - 1 && column_of(kind) != column)
		kind++;
	return kind;
}

int wait_kind_of_devices(void)
{
	int kind = 0;

	while (kind < WAIT_KINDS - 1 && !wait_kinds[kind]->words->has_devices)
		kind++;
	return kind;
}
