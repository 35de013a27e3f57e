/*
 * moved same|foreign SECONDS: runs in a copy of its own code, in anonymous memory that has taken
 * the place of the file's, as programs do that want huge pages. It stops itself before it runs
 * there. With "foreign" the copy is elsewhere, like generated code.
 */
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define HUGE_PAGE (2UL << 20)
#define IN_HUGE_PAGE __attribute__((noipa, section("moved_text")))

extern char __start_moved_text[];

/* The section fills one huge page exactly. */
__asm__(".pushsection moved_text, \"ax\"\n.subsection 1\n.balign 2 << 20\n.popsection");

IN_HUGE_PAGE static void moved_leaf(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

IN_HUGE_PAGE static void moved_caller(void)
{
	moved_leaf();
	__asm__ volatile("");
}

static char *map_aligned(char *at)
{
	char *room = mmap(at, at ? HUGE_PAGE : 3 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);

	if (room == MAP_FAILED)
		err(1, "mmap");
	return room + -(uintptr_t)room % HUGE_PAGE;
}

int main(int argc, char **argv)
{
	char *text = __start_moved_text, *copy;
	void (*function)(void);

	if (argc != 3)
		errx(2, "usage: moved same|foreign SECONDS");
	copy = memcpy(map_aligned(NULL), text, HUGE_PAGE);
	if (strcmp(argv[1], "same") == 0)
		copy = memcpy(map_aligned(text), copy, HUGE_PAGE);
	if (mprotect(copy, HUGE_PAGE, PROT_READ | PROT_EXEC) < 0)
		err(1, "mprotect");
	function = (void (*)(void))(copy + ((char *)moved_caller - text));
	raise(SIGSTOP);
	while ((double)clock() / CLOCKS_PER_SEC < strtod(argv[2], NULL))
		function();
	return 0;
}
