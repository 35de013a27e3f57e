#include "source/network.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/text.h"
#include "source/process_scan.h"

#define FILE_SIZE_MAX (1 << 20)
/* A runtime joins the cgroup before it makes the namespace, so a young unit's may yet change. */
#define YOUNG_MS 30000
#define RECHECK_EVERY_ROUNDS 32
#define SCAN_EVERY_NS (2 * NS_PER_SECOND)
#define SCANS_MAX 8
#define SEARCH_EVERY_ROUNDS 8
/* A tenant can make any number of cgroups and interfaces. */
#define DIRECTORIES_MAX 16
#define CONTAINER_FILE_SIZE 4096
/* Without a sandbox, a pod's namespace has no process while its container backs off. */
#define TOTALS_LAST_NS (600 * NS_PER_SECOND)
#define TOTALS_KEPT_MAX 4096
/* Of the numbers after an interface's name. */
#define FIRST_SENT_COLUMN 8

struct process {
	pid_t pid; /* 0 if none is known */
	uint64_t inode, round;
	uint64_t totals_key; /* of that namespace, whoever has read it; 0 if nobody has yet */
	unsigned int scans;  /* in a row that did not find one */
	const struct traffic *traffic; /* of its namespace, if this round read that through it */
};

struct namespace_totals {
	uint64_t seen_ns, received_bytes, sent_bytes;
	struct traffic traffic;
};

static const char *path_in_proc(char out[static PATH_MAX], const struct networks *networks,
				pid_t pid, const char *name)
{
	snprintf(out, PATH_MAX, "%s/%d/%s", networks->env->config->paths.proc, pid, name);
	return out;
}

#define IN_PROC(networks, pid, name) path_in_proc((char[PATH_MAX]){}, networks, pid, name)

/* Each namespace's file has an inode of its own. Reading ns/net would take CAP_SYS_PTRACE. */
static uint64_t namespace_inode(const struct networks *networks, pid_t pid)
{
	struct stat status;

	return pid > 0 && stat(IN_PROC(networks, pid, "net/dev"), &status) == 0 ? status.st_ino : 0;
}

/* Only the first PID namespace has kernel threads. */
static bool sees_kernel_threads(const struct networks *networks)
{
	char name[32];

	return file_read_small(AT_FDCWD, IN_PROC(networks, 2, "comm"), name, sizeof(name)) > 0 &&
	       text_equal(name, "kthreadd");
}

/* Once, since the kernel can take cgroup_mutex for it. Our own cgroup's init is no node's. */
static void read_init_cgroups(struct networks *networks)
{
	char of_init[4096], own[4096];
	ssize_t result =
		file_read_small(AT_FDCWD, IN_PROC(networks, 1, "cgroup"), of_init, sizeof(of_init));

	if (result > 0)
		result = file_read_small(AT_FDCWD, "/proc/self/cgroup", own, sizeof(own));
	networks->has_read_init = result != -EMFILE && result != -ENFILE;
	if (result > 0 && !text_equal(of_init, own))
		networks->init_cgroups = strdup(of_init);
}

/* A node that is itself a container, as with kind, has an init that is in none of its containers.
 */
static bool sees_init_of_nested_node(struct networks *networks)
{
	if (!networks->has_read_init)
		read_init_cgroups(networks);
	if (!networks->init_cgroups)
		return false;
	units_for_each(unit, networks->env->units)
		if (unit->kind == UNIT_CONTAINER &&
		    process_is_in_cgroup(networks->init_cgroups, unit->path))
			return false;
	return true;
}

static bool shares_pid_namespace(const struct networks *networks)
{
	char path[PATH_MAX], self[16] = "";

	snprintf(path, sizeof(path), "%s/self", networks->env->config->paths.proc);
	return readlink(path, self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

/* A container that runs systemd has its processes in cgroups below its own. */
static pid_t first_process_below(int cgroup_fd, const char *path, int *directories_left)
{
	_cleanup_(closedirp) DIR *directory = NULL;
	const struct dirent *child;
	uint64_t pid = 0;
	char text[32];

	if (--*directories_left < 0 || !(directory = cgroup_open_directory(cgroup_fd, path)))
		return 0;
	if (file_read_small(dirfd(directory), "cgroup.procs", text, sizeof(text)) > 0 ||
	    file_read_small(dirfd(directory), "init.scope/cgroup.procs", text, sizeof(text)) > 0)
		text_find_number(text, "", &pid);
	while (pid == 0 && *directories_left > 0 && (child = cgroup_next_child(directory)))
		pid = first_process_below(dirfd(directory), child->d_name, directories_left);
	return (pid_t)pid;
}

static pid_t first_process(const struct networks *networks, const struct unit *unit)
{
	_cleanup_close_ int fd =
		cgroupfs_open(networks->env->cgroupfs,
			      unit_is_v1_only(unit) ? HIERARCHY_CPUACCT : HIERARCHY_UNITS, unit);

	return fd < 0 ? 0 : first_process_below(fd, ".", &(int){ DIRECTORIES_MAX });
}

static bool is_read(const struct unit *unit)
{
	return (unit->kind == UNIT_CONTAINER || unit->kind == UNIT_MACHINE) && !unit->ended &&
	       !unit->folded && (unit->tagged || unit->identity.pod_uid);
}

static struct process *awaits_scan(const struct networks *networks, const struct unit *unit)
{
	struct process *process = is_read(unit) ? idmap_get(&networks->processes, unit->id) : NULL;

	return process && !process->pid && process->scans < SCANS_MAX ? process : NULL;
}

static void take_process(void *context, uint64_t unit_id, pid_t pid)
{
	struct networks *networks = context;
	struct process *process = idmap_get(&networks->processes, unit_id);

	if (process)
		*process = (struct process){ pid, .round = networks->round };
}

static void scan_processes(struct networks *networks)
{
	const struct source_env *env = networks->env;

	if (!networks->scan)
		process_scan_new(env->config->paths.proc, env->loop, take_process, networks,
				 &networks->scan);
	if (!networks->scan || process_scan_is_running(networks->scan))
		return;
	units_for_each(unit, env->units) {
		struct process *process = awaits_scan(networks, unit);

		if (!process)
			continue;
		process_scan_add(networks->scan, unit);
		process->scans++;
	}
	process_scan_run(networks->scan);
}

static bool is_young(const struct unit *unit)
{
	return unit->origin == UNIT_BORN && llabs(clock_wall_ms() - unit->born_ms) < YOUNG_MS;
}

/* A unit on the node's network, or without a process, is looked at only now and then. */
static bool is_due(const struct networks *networks, const struct unit *unit,
		   const struct process *process, uint64_t node_inode)
{
	if (process->round == 0 || is_young(unit) || networks->round % RECHECK_EVERY_ROUNDS == 0)
		return true;
	if (!process->pid)
		return networks->round % SEARCH_EVERY_ROUNDS == 0;
	return process->inode != node_inode;
}

/* Brings each unit's process and namespace up to date. Returns whether one awaits a scan. */
static bool find_processes(struct networks *networks, uint64_t node_inode)
{
	bool lists_pids = shares_pid_namespace(networks), wants_scan = false;

	units_for_each(unit, networks->env->units) {
		struct process *process = NULL;

		if (is_read(unit))
			process = idmap_ensure(&networks->processes, unit->id, sizeof(*process));
		if (!process)
			continue;
		if (is_due(networks, unit, process, node_inode)) {
			uint64_t inode = namespace_inode(networks, process->pid);

			/* Another namespace may be that of a process that has got the number. */
			if (!inode || (process->inode && inode != process->inode)) {
				process->pid = lists_pids ? first_process(networks, unit) : 0;
				inode = namespace_inode(networks, process->pid);
			}
			if (TAKE(process->inode, inode) != inode)
				process->totals_key = 0;
		}
		process->round = networks->round;
		if (networks->round % RECHECK_EVERY_ROUNDS == 0)
			process->scans = MIN(process->scans, SCANS_MAX - 1);
		wants_scan |= !lists_pids && awaits_scan(networks, unit);
	}
	return wants_scan;
}

static bool is_left_out(const char *name)
{
	static const char *const prefixes[] = { "lo", "veth", "docker", "nerdctl" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (text_after(name, prefixes[i]))
			return true;
	while (*name && isascii(*name))
		name++;
	return *name;
}

/* A line is "  NAME: NUMBER NUMBER ...". The two of the heading have no colon. */
static void take_line(struct traffic *traffic, char *line)
{
	const char *name = strsep(&line, ":");
	struct interface *interface;

	name += strspn(name, " ");
	if (!line || is_left_out(name) || !(interface = array_append(&traffic->interfaces)))
		return;
	snprintf(interface->name, sizeof(interface->name), "%s", name);
	for (int column = 0; column < FIRST_SENT_COLUMN + TRAFFIC_FIGURES; column++) {
		uint64_t value = strtoull(line, &line, 10);

		if (column < TRAFFIC_FIGURES)
			interface->received[column] = value;
		else if (column >= FIRST_SENT_COLUMN)
			interface->sent[column - FIRST_SENT_COLUMN] = value;
	}
	traffic->received_bytes += interface->received[TRAFFIC_BYTES];
	traffic->sent_bytes += interface->sent[TRAFFIC_BYTES];
}

/* The sums of bytes are then those of the namespace's whole life. */
static void take_interfaces(struct traffic *traffic, char *text)
{
	traffic->interfaces.count = 0;
	traffic->received_bytes = traffic->sent_bytes = 0;
	for (char *line; (line = strsep(&text, "\n"));)
		take_line(traffic, line);
}

/* A sum falls when an interface is removed. */
static uint64_t take_growth(uint64_t *last, uint64_t total, bool counts)
{
	uint64_t before = TAKE(*last, total);

	return counts ? total - MIN(total, before) : 0;
}

static bool drop_process(void *value, void *round)
{
	if (((struct process *)value)->round == *(uint64_t *)round)
		return false;
	free(value);
	return true;
}

static bool drop_totals(void *value, void *before_ns)
{
	struct namespace_totals *totals = value;

	if (totals->seen_ns >= *(uint64_t *)before_ns)
		return false;
	free(totals->traffic.interfaces.items);
	free(totals);
	return true;
}

/* The process that came first with that key in this round. NULL if there is no memory. */
static const struct process *first_with(struct networks *networks, uint64_t key,
					struct process *process)
{
	const struct process *first = idmap_get(&networks->seen, key);

	return first || idmap_put(&networks->seen, key, process) < 0 ? first : process;
}

/*
 * A later namespace can have the same inode, so the totals go by its first owner too. A container
 * that has joined it goes on with those when the owner ends.
 */
static const struct traffic *read_namespace(struct networks *networks, const struct unit *unit,
					    struct process *process)
{
	const char *pod_uid = unit->identity.pod_uid;
	uint64_t owner = pod_uid ? hash_text(hash_seed(), pod_uid) : unit->id;
	const struct process *first;
	struct namespace_totals *totals;
	struct traffic *traffic;
	char text[CONTAINER_FILE_SIZE];
	bool counts;

	if (pod_uid && first_with(networks, owner, process) != process)
		return NULL;
	first = process->inode != networks->node_inode
			? first_with(networks, process->inode, process)
			: NULL;
	if (first != process) {
		process->totals_key = first ? first->totals_key : 0;
		return NULL;
	}
	process->totals_key = process->totals_key ?: hash_u64(owner, process->inode);
	totals = idmap_ensure(&networks->totals, process->totals_key, sizeof(*totals));
	if (!totals || file_read_small(AT_FDCWD, IN_PROC(networks, process->pid, "net/dev"), text,
				       sizeof(text)) <= 0)
		return NULL;
	traffic = &totals->traffic;
	take_interfaces(traffic, text);
	counts = TAKE(totals->seen_ns, clock_monotonic_ns()) != 0 ||
		 (networks->round > 1 && is_young(unit));
	traffic->received_bytes =
		take_growth(&totals->received_bytes, traffic->received_bytes, counts);
	traffic->sent_bytes = take_growth(&totals->sent_bytes, traffic->sent_bytes, counts);
	return traffic;
}

void networks_read(struct networks *networks)
{
	uint64_t now_ns = clock_monotonic_ns(), node_inode;

	if (networks->round++ % RECHECK_EVERY_ROUNDS == 0 || !networks->node_inode)
		networks->node_inode =
			sees_kernel_threads(networks) || sees_init_of_nested_node(networks)
				? namespace_inode(networks, 1)
				: 0;
	node_inode = networks->node_inode;
	if (!node_inode)
		return;
	if (find_processes(networks, node_inode) &&
	    now_ns - networks->scanned_at_ns >= SCAN_EVERY_NS) {
		scan_processes(networks);
		networks->scanned_at_ns = now_ns;
		find_processes(networks, node_inode);
	}
	idmap_clear(&networks->seen);
	units_for_each(unit, networks->env->units) {
		struct process *process = idmap_get(&networks->processes, unit->id);

		if (is_read(unit) && process)
			process->traffic =
				process->inode ? read_namespace(networks, unit, process) : NULL;
	}
	idmap_prune(&networks->processes, drop_process, &networks->round);
	if (networks->totals.count <= TOTALS_KEPT_MAX)
		now_ns -= MIN(now_ns, TOTALS_LAST_NS);
	idmap_prune(&networks->totals, drop_totals, &now_ns);
}

void networks_for_each(const struct networks *networks,
		       void (*each)(void *context, struct unit *unit,
				    const struct traffic *traffic),
		       void *context)
{
	units_for_each(unit, networks->env->units) {
		const struct process *process = idmap_get(&networks->processes, unit->id);

		if (is_read(unit) && process && process->round == networks->round &&
		    process->traffic)
			each(context, unit, process->traffic);
	}
}

const struct traffic *networks_read_node(struct networks *networks)
{
	buf_clear(&networks->text);
	if (!networks_see_node(networks) || file_read_all(AT_FDCWD, IN_PROC(networks, 1, "net/dev"),
							  FILE_SIZE_MAX, &networks->text) < 0)
		return NULL;
	take_interfaces(&networks->node_traffic, networks->text.data);
	return &networks->node_traffic;
}

pid_t networks_find_process(const struct networks *networks, const struct unit *unit)
{
	const struct process *process = idmap_get(&networks->processes, unit->id);

	return process ? process->pid : 0;
}

void networks_done(struct networks *networks)
{
	process_scan_free(networks->scan);
	free(networks->init_cgroups);
	idmap_prune(&networks->processes, drop_process, &(uint64_t){ UINT64_MAX });
	idmap_prune(&networks->totals, drop_totals, &(uint64_t){ UINT64_MAX });
	idmap_done(&networks->processes);
	idmap_done(&networks->totals);
	idmap_done(&networks->seen);
	free(networks->node_traffic.interfaces.items);
	buf_done(&networks->text);
	*networks = (struct networks){};
}
