/* Preloaded: while the file that $SLOW_DISK names exists, rename() hangs as on a dead disk. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int rename(const char *from, const char *to)
{
	const char *flag = getenv("SLOW_DISK");

	while (flag && access(flag, F_OK) == 0)
		usleep(10000);
	return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
