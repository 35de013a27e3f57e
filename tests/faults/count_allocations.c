/*
 * Preloaded into the agent, this counts its allocations in the file $ALLOCATIONS, as three 64-bit
 * numbers: all those of the collecting thread, whoever asks; those that the program's own code asks
 * for on other threads; and those that libraries ask for there.
 */
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	COLLECTING,
	OWN,
	LIBRARIES,
	KINDS
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static _Atomic uint64_t *counts;
static uintptr_t program_start, program_end;

/* The program is the first object. */
static int find_program(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)size, (void)context;
	for (int i = 0; i < info->dlpi_phnum; i++) {
		if (info->dlpi_phdr[i].p_type == PT_LOAD && info->dlpi_phdr[i].p_flags & PF_X) {
			program_start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
			program_end = program_start + info->dlpi_phdr[i].p_memsz;
		}
	}
	return 1;
}

__attribute__((constructor)) static void start(void)
{
	int fd = open(getenv("ALLOCATIONS") ?: "", O_RDWR | O_CREAT, 0600);
	void *memory;

	if (fd < 0 || ftruncate(fd, KINDS * sizeof(*counts)) < 0)
		err(1, "$ALLOCATIONS");
	memory = mmap(NULL, KINDS * sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		err(1, "mmap");
	close(fd);
	dl_iterate_phdr(find_program, NULL);
	counts = memory;
}

static void note(const void *caller)
{
	if (!counts)
		return;
	if (gettid() == getpid())
		counts[COLLECTING]++;
	else if ((uintptr_t)caller >= program_start && (uintptr_t)caller < program_end)
		counts[OWN]++;
	else
		counts[LIBRARIES]++;
}

void *malloc(size_t size)
{
	note(__builtin_return_address(0));
	return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
	note(__builtin_return_address(0));
	return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
	note(__builtin_return_address(0));
	return __libc_realloc(ptr, size);
}
