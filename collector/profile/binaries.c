#include "profile/binaries.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "profile/debug_file.h"
#include "profile/moved_text.h"
#include "profile/tenant_file.h"

#define BANNED_MAX 4096
#define ANCESTORS_MAX 4
#define UNUSED_KEPT_NS (120 * NS_PER_SECOND)
#define OPEN_RETRY_NS (100 * NS_PER_MS)
#define JIT_RECHECK_NS (250 * NS_PER_MS)
/* A load counts as this many questions, after which the parser's memory is looked at. */
#define QUESTIONS_PER_CHECK 64

struct binary {
	uint64_t key;
	int fd, debug_fd;
	uint64_t handle, life; /* what the parser calls it, and which parser; no handle: none */
	uint64_t used_ns;
	struct idmap sites;
	size_t sites_size;
	bool is_jit;
	bool is_stale; /* its file was written over */
	uint64_t stamp, jit_checked_ns;
	char build_id[132];
};

static bool is_banned(const struct binaries *binaries, uint64_t key)
{
	return idmap_get(&binaries->banned, key);
}

/* If the request kills the parser, the culprit is banned. */
static int ask(struct binaries *binaries, struct parser_request request, int fd, uint64_t culprit)
{
	int err;

	request.seed = hash_seed();
	request.dwarf_size_max = binaries->limits.dwarf_size;
	request.unpacked_size_max = binaries->limits.parser_size / 2;
	binaries->asked_ns = binaries->now_ns;
	binaries->questions += fd >= 0 ? QUESTIONS_PER_CHECK : 1;
	err = parser_ask(&binaries->parser, &request, fd);
	if (err != -EOWNERDEAD)
		return err;
	binaries->deaths++;
	if (binaries->banned.count >= BANNED_MAX)
		idmap_done(&binaries->banned);
	idmap_put(&binaries->banned, culprit, binaries);
	return err;
}

static bool is_loaded(const struct binaries *binaries, const struct binary *binary)
{
	return binary->handle && binary->life == binaries->parser.life;
}

static void forget_sites(struct binaries *binaries, struct binary *binary)
{
	struct site *site;

	idmap_for_each(site, &binary->sites)
		free(site);
	idmap_done(&binary->sites);
	binaries->cache_size -= TAKE(binary->sites_size, 0);
}

static void binary_free(struct binaries *binaries, struct binary *binary)
{
	if (is_loaded(binaries, binary))
		ask(binaries, (struct parser_request){ PARSER_UNLOAD, binary->handle }, -1,
		    binary->key);
	forget_sites(binaries, binary);
	closep(&binary->fd);
	closep(&binary->debug_fd);
	free(binary);
}

/* Takes the descriptor. */
static struct binary *binary_new(int fd, uint64_t key)
{
	struct binary *binary = calloc(1, sizeof(*binary));

	if (binary)
		*binary = (struct binary){ key, fd, -1, .stamp = file_stamp(fd) };
	else
		close(fd);
	return binary;
}

static int add_debug(struct binaries *binaries, const struct binary *binary, int fd)
{
	return ask(binaries, (struct parser_request){ PARSER_ADD_DEBUG, binary->handle }, fd,
		   binary->key);
}

static int load(struct binaries *binaries, struct binary *binary)
{
	struct parser_request request = { binary->is_jit ? PARSER_LOAD_JIT : PARSER_LOAD_ELF,
					  ++binaries->handles };
	int err = parser_start(&binaries->parser);

	if (binary == binaries->guest_kernel)
		request.action = PARSER_LOAD_KALLSYMS;
	request.has_own_times = tenant_file_has_own_times(binary->fd);
	err = err ?: ask(binaries, request, binary->fd, binary->key);
	if (err < 0)
		return err;
	binary->handle = request.handle;
	binary->life = binaries->parser.life;
	if (binary->debug_fd >= 0)
		add_debug(binaries, binary, binary->debug_fd);
	return 0;
}

static void find_debug(struct binaries *binaries, struct binary *binary,
		       const struct mapped_file *file, const struct file_user *user)
{
	char link[256];
	struct debug_search search = { binaries->tasks->files, user, file->path, binary->build_id,
				       link };

	snprintf(link, sizeof(link), "%s", parser_text(&binaries->parser, 1));
	while (binary->debug_fd < 0 && is_loaded(binaries, binary)) {
		_cleanup_close_ int fd = debug_search_next(&search);

		if (fd < 0)
			return;
		if (add_debug(binaries, binary, fd) == 0)
			binary->debug_fd = TAKE_FD(fd);
	}
}

/* Until the parser has read a file's build id, its stamp stands in as its key. */
static int identify(struct binaries *binaries, struct mapped_file *file,
		    const struct file_user *user)
{
	int fd = files_open(binaries->tasks->files, file, user), err;
	struct binary *binary = fd >= 0 ? binary_new(fd, file->stamp) : NULL;
	const struct parser_reply *reply = &binaries->parser.reply;

	if (!binary)
		return -ENOENT;
	err = is_banned(binaries, binary->key) ? -ENOEXEC : load(binaries, binary);
	if (err == 0) {
		snprintf(binary->build_id, sizeof(binary->build_id), "%.128s",
			 parser_text(&binaries->parser, 0));
		file->binary_key = binary->key = hash_text(reply->digest, binary->build_id) | 1;
	}
	if (err < 0 || idmap_get(&binaries->by_key, binary->key) ||
	    is_banned(binaries, binary->key) ||
	    idmap_put(&binaries->by_key, binary->key, binary) < 0) {
		binary_free(binaries, binary);
		return err;
	}
	if (!reply->has_dwarf)
		find_debug(binaries, binary, file, user);
	return 0;
}

static struct binary *binary_of_file(struct binaries *binaries, const struct process *process,
				     const struct mapping *mapping)
{
	struct mapped_file *file = mapping->file;
	struct binary *binary = file ? idmap_get(&binaries->by_key, file->binary_key) : NULL;
	struct file_user user = { process->pid, 0, mapping->start, mapping->end };
	int err;

	if (binary || !file || binaries->now_ns < file->retry_ns ||
	    is_banned(binaries, file->binary_key))
		return binary;
	user.neighbour = tasks_neighbour(binaries->tasks, process);
	err = identify(binaries, file, &user);
	if (err == -ENOEXEC || err == -EOWNERDEAD)
		file->retry_ns = UINT64_MAX;
	else if (err < 0)
		file->retry_ns = binaries->now_ns + OPEN_RETRY_NS;
	return idmap_get(&binaries->by_key, file->binary_key);
}

static struct binary *binary_of_jit(struct binaries *binaries, struct process *process)
{
	struct binary *binary = idmap_get(&binaries->by_key, process->jit_key);
	const struct files *files = binaries->tasks->files;
	int fd;

	if (binary || binaries->now_ns < process->jit_retry_ns ||
	    is_banned(binaries, process->jit_key))
		return binary;
	process->jit_retry_ns = binaries->now_ns + JIT_RECHECK_NS;
	fd = roots_open_perf_map(&files->roots, files->proc, process->pid);
	binary = fd >= 0 ? binary_new(fd, hash_u64(hash_seed(), ++binaries->handles) | 1) : NULL;
	if (!binary)
		return NULL;
	if (idmap_put(&binaries->by_key, binary->key, binary) < 0) {
		binary_free(binaries, binary);
		return NULL;
	}
	binary->is_jit = true;
	process->jit_key = binary->key;
	return binary;
}

/* Only for a sample's first look at the map, so that no site goes that the sample still uses. */
static void follow_jit(struct binaries *binaries, struct binary *binary)
{
	uint64_t stamp;

	if (binaries->now_ns < binary->jit_checked_ns + JIT_RECHECK_NS)
		return;
	binary->jit_checked_ns = binaries->now_ns;
	stamp = file_stamp(binary->fd);
	if (TAKE(binary->stamp, stamp) != stamp)
		forget_sites(binaries, binary);
}

static struct site *keep_reply(struct binaries *binaries, struct binary *binary, uint64_t offset)
{
	const struct parser *parser = &binaries->parser;
	const struct parser_reply *reply = &parser->reply;
	size_t head = sizeof(struct site) + reply->line_count * sizeof(struct source_line);
	size_t size = head + reply->text_size + 1;
	struct site *site = calloc(1, size);
	const char *text, *end;

	if (!site || idmap_put(&binary->sites, offset, site) < 0) {
		free(site);
		return NULL;
	}
	*site = (struct site){ reply->rules, binary->build_id, binary->is_jit };
	text = memcpy((char *)site + head, reply->texts, reply->text_size);
	for (end = text + reply->text_size; site->line_count < reply->line_count && text < end;) {
		const char *file = text + strlen(text) + 1;

		site->lines[site->line_count] =
			(struct source_line){ text, file, reply->line_numbers[site->line_count] };
		site->line_count++;
		text = file + strlen(file) + 1;
	}
	size += 3 * sizeof(struct idmap_slot); /* about its share of the table and of malloc's */
	binary->sites_size += size;
	binaries->cache_size += size;
	return site;
}

/* Other containers with the same binary must not get their names from what is there now. */
static bool notice_stale(struct binaries *binaries, struct binary *binary)
{
	binary->is_stale |= !binary->is_jit && file_stamp(binary->fd) != binary->stamp;
	binaries->has_stale |= binary->is_stale;
	return binary->is_stale;
}

static const struct site *find_site(struct binaries *binaries, struct binary *binary,
				    uint64_t offset)
{
	struct parser_request request = { PARSER_DESCRIBE, .offset = offset };
	const struct site *site;

	if (!binary)
		return NULL;
	if (binary->is_jit)
		follow_jit(binaries, binary);
	binary->used_ns = binaries->now_ns;
	site = idmap_get(&binary->sites, offset);
	if (site || is_banned(binaries, binary->key) || notice_stale(binaries, binary) ||
	    (!is_loaded(binaries, binary) && load(binaries, binary) < 0))
		return site;
	request.handle = binary->handle;
	return ask(binaries, request, -1, binary->key) < 0 ? NULL
							   : keep_reply(binaries, binary, offset);
}

/* A forked Python starts an empty map, but has its ancestors' trampolines on its stack. */
static const struct site *find_inherited(struct binaries *binaries, struct process *process,
					 uint64_t address)
{
	for (int i = 0; i < ANCESTORS_MAX && (process = tasks_parent(binaries->tasks, process));
	     i++) {
		const struct mapping *mapping = process_find(process, address);
		const struct site *site;

		if (!mapping || mapping->file)
			break;
		site = find_site(binaries, binary_of_jit(binaries, process), address);
		if (site && site->line_count > 0)
			return text_after(site->lines[0].function, PYTHON_PREFIX) ? site : NULL;
	}
	return NULL;
}

const struct site *binaries_find(struct binaries *binaries, struct process *process,
				 const struct mapping *mapping, uint64_t address)
{
	struct binary *binary = binary_of_file(binaries, process, mapping);
	const struct site *site;

	if (!binary && moved_text_restore(binaries->tasks, process, process_find(process, address)))
		binary = binary_of_file(binaries, process, mapping);
	if (binary)
		return find_site(binaries, binary, address - mapping->start + mapping->offset);
	/* .NET maps the code that it generates from a memfd. */
	if (mapping->file && !text_after(mapping->file->path, "/memfd:"))
		return NULL;
	site = find_site(binaries, binary_of_jit(binaries, process), address);
	if (site && site->line_count > 0)
		return site;
	return find_inherited(binaries, process, address) ?: site;
}

int binaries_add_guest_kernel(struct binaries *binaries, int fd)
{
	binaries->guest_kernel = binary_new(fd, hash_u64(hash_seed(), ++binaries->handles) | 1);
	return binaries->guest_kernel ? load(binaries, binaries->guest_kernel) : -ENOMEM;
}

const struct site *binaries_find_in_guest_kernel(struct binaries *binaries, uint64_t address)
{
	return find_site(binaries, binaries->guest_kernel, address);
}

static void drop_least_used(struct binaries *binaries)
{
	struct binary *binary, *oldest = NULL;

	idmap_for_each(binary, &binaries->by_key)
		if (!oldest || binary->used_ns < oldest->used_ns)
			oldest = binary;
	if (oldest)
		binary_free(binaries, idmap_remove(&binaries->by_key, oldest->key));
}

static void restrain_parser(struct binaries *binaries)
{
	binaries->questions = 0;
	if (parser_memory(&binaries->parser) <= binaries->limits.parser_size)
		return;
	parser_stop(&binaries->parser);
	/* DWARF is what takes the room. With as much of it again, the next would soon be full too.
	 */
	binaries->limits.dwarf_size =
		MAX(binaries->limits.dwarf_size / 2, binaries->limits.parser_size / 32);
}

static bool drop_if_unused(void *value, void *context)
{
	struct binaries *binaries = context;
	struct binary *binary = value;

	if (!binary->is_stale && binaries->now_ns < binary->used_ns + UNUSED_KEPT_NS)
		return false;
	binary_free(binaries, binary);
	return true;
}

void binaries_tidy(struct binaries *binaries, uint64_t now_ns)
{
	struct binary *binary;

	binaries->now_ns = now_ns;
	while (binaries->by_key.count > binaries->limits.count)
		drop_least_used(binaries);
	if (TAKE(binaries->has_stale, false))
		idmap_prune(&binaries->by_key, drop_if_unused, binaries);
	if (binaries->cache_size > binaries->limits.cache_size) {
		idmap_for_each(binary, &binaries->by_key)
			forget_sites(binaries, binary);
		if (binaries->guest_kernel)
			forget_sites(binaries, binaries->guest_kernel);
	}
	if (binaries->questions >= QUESTIONS_PER_CHECK)
		restrain_parser(binaries);
}

void binaries_sweep(struct binaries *binaries, uint64_t now_ns)
{
	binaries->now_ns = now_ns;
	if (now_ns >= binaries->asked_ns + UNUSED_KEPT_NS)
		parser_stop(&binaries->parser);
	idmap_prune(&binaries->by_key, drop_if_unused, binaries);
}

void binaries_done(struct binaries *binaries)
{
	binaries_sweep(binaries, INT64_MAX);
	if (binaries->guest_kernel)
		binary_free(binaries, TAKE_PTR(binaries->guest_kernel));
	idmap_done(&binaries->by_key);
	idmap_done(&binaries->banned);
}
