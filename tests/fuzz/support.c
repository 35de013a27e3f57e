#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static char scratch[64];

uint64_t __wrap_hash_seed(void);

/* With the agent's random one, no two runs would take the same paths through a hash table. */
uint64_t __wrap_hash_seed(void)
{
	return 1;
}

void property_failed(const char *file, int line, const char *text)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, text);
	abort();
}

char *text_of(const uint8_t *data, size_t size)
{
	char *text = strndup(size ? (const char *)data : "", size);

	CHECK(text);
	return text;
}

static int remove_entry(const char *path, _unused_ const struct stat *status, _unused_ int kind,
			_unused_ struct FTW *walk)
{
	return remove(path);
}

void scratch_remove(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void)
{
	scratch_remove(scratch);
}

void scratch_use(void)
{
	if (*scratch)
		return;
	/* In memory if that can be, since the spool flushes its files. */
	snprintf(scratch, sizeof(scratch), "%s/cgmeter-fuzz-XXXXXX",
		 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
	CHECK(mkdtemp(scratch) && chdir(scratch) == 0);
	atexit(remove_scratch);
}

const char *scratch_write(const char *path, const void *data, size_t size)
{
	_cleanup_close_ int fd = -1;
	char folder[PATH_MAX];

	scratch_use();
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
		mkdir(folder, 0700);
	}
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	CHECK(fd >= 0 && write(fd, data, size) == (ssize_t)size);
	return path;
}

const uint8_t *choose_bytes(struct choices *choices, size_t *size)
{
	*size = MIN(*size, choices->size);
	choices->size -= *size;
	return TAKE(choices->data, choices->data + *size);
}

uint64_t choose(struct choices *choices, size_t bytes)
{
	const uint8_t *taken = choose_bytes(choices, &bytes);
	uint64_t number = 0;

	while (bytes > 0)
		number = number << 8 | taken[--bytes];
	return number;
}
