/* A copy of a virtual machine's /proc/kallsyms, which its tenant may have written. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "profile/parser/child.h"

static int read_text(void *text, size_t size, struct symbols **ret)
{
	_cleanup_(fclosep) FILE *file = fmemopen(text, size, "r");

	return file ? symbols_read(file, NULL, NULL, ret) : -ENOMEM;
}

/* The file is mapped, since the sandbox allows no read(). */
int kallsyms_load(int fd, struct symbols **ret)
{
	_cleanup_close_ int own_fd = fd;
	struct stat status;
	void *text;
	int err;

	if (fstat(own_fd, &status) < 0 || status.st_size == 0)
		return -ENODATA;
	text = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, own_fd, 0);
	if (text == MAP_FAILED)
		return -ENOMEM;
	err = read_text(text, status.st_size, ret);
	munmap(text, status.st_size);
	return err;
}

void kallsyms_describe(const struct symbols *symbols, uint64_t address, struct parser_reply *reply)
{
	int64_t place = (int64_t)(address - symbols->anchor);
	const char *name =
		place == (int32_t)place ? symbols_function(symbols, (int32_t)place) : NULL;

	if (name)
		reply_add_line(reply, name, NULL, 0);
}
