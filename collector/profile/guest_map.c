#include "profile/guest_map.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/diagnose.h"
#include "base/file.h"

#define KALLSYMS_MIB_MAX 64

int guest_map_read(struct guest_map *map, const char *path, struct error *error)
{
	_cleanup_(buf_done) struct buf text = {};
	_cleanup_close_ int fd = -1;
	int err = file_read_all(AT_FDCWD, path, KALLSYMS_MIB_MAX * 1024UL * 1024, &text);

	if (err == -EFBIG)
		return error_set(error, err, "%s is larger than any kallsyms: over %d MiB", path,
				 KALLSYMS_MIB_MAX);
	if (err < 0)
		return error_set(error, err, "cannot read %s: %s", path, ERRNO_TEXT(err));
	/* A parser that starts afresh reads it again. */
	fd = memfd_create("kallsyms", MFD_CLOEXEC);
	if (fd < 0 || write(fd, text.data, text.size) != (ssize_t)text.size)
		return error_set(error, -ENOMEM,
				 "too little memory or too few descriptors for a copy of %s", path);
	err = parser_start(&map->binaries->parser);
	if (err < 0)
		return error_set(error, err, "cannot start the parser for %s: %s", path,
				 ERRNO_TEXT(err));
	err = binaries_add_guest_kernel(map->binaries, TAKE_FD(fd));
	if (err == -EPERM)
		return error_set(
			error, err,
			"the addresses in %s are 0: read the guest's /proc/kallsyms as root", path);
	if (err == -ENODATA)
		return error_set(error, err,
				 "%s lists no functions: give a copy of the guest's /proc/kallsyms",
				 path);
	return err < 0 ? error_set(error, err,
				   "the parser failed on %s, or ran out of memory or time", path)
		       : 0;
}

struct stack_frame guest_map_frame(struct guest_map *map, uint32_t pid, uint64_t address)
{
	const struct site *site = binaries_find_in_guest_kernel(map->binaries, address);

	if (!map->pid)
		map->pid = pid;
	map->has_several |= map->binaries->guest_kernel && map->pid != pid;
	return (struct stack_frame){ CODE_GUEST, "[guest.kernel]",
				     .function = site && site->line_count ? site->lines[0].function
									  : "[guest.kernel]" };
}
