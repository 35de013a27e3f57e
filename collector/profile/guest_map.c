#include "profile/guest_map.h"

#include <errno.h>
#include <stdio.h>

#include "base/diagnose.h"
#include "base/file.h"

#define KALLSYMS_MIB_MAX 64

int guest_map_read(struct guest_map *map, const char *path, struct error *error)
{
	_cleanup_(buf_done) struct buf text = {};
	_cleanup_(fclosep) FILE *file = NULL;
	int err = file_read_all(AT_FDCWD, path, KALLSYMS_MIB_MAX * 1024UL * 1024, &text);

	if (err == -EFBIG)
		return error_set(error, err, "%s is larger than any kallsyms: over %d MiB", path,
				 KALLSYMS_MIB_MAX);
	if (err < 0)
		return error_set(error, err, "cannot read %s: %s", path, ERRNO_TEXT(err));
	file = fmemopen(text.data, text.size, "r");
	err = file ? symbols_read(file, NULL, NULL, &map->symbols) : -ENOMEM;
	if (err == -EPERM)
		return error_set(
			error, err,
			"the addresses in %s are 0: read the guest's /proc/kallsyms as root", path);
	if (err == -ENODATA)
		return error_set(error, err,
				 "%s lists no functions: give a copy of the guest's /proc/kallsyms",
				 path);
	return err < 0 ? error_no_memory(error) : 0;
}

struct stack_frame guest_map_frame(struct guest_map *map, uint32_t pid, uint64_t address)
{
	int64_t place = map->symbols ? (int64_t)(address - map->symbols->anchor) : INT64_MAX;
	const char *name = NULL;

	if (!map->pid)
		map->pid = pid;
	map->has_several |= map->symbols && map->pid != pid;
	if (place == (int32_t)place)
		name = symbols_function(map->symbols, (int32_t)place);
	return (struct stack_frame){ CODE_GUEST, "[guest.kernel]",
				     .function = name ?: "[guest.kernel]" };
}

void guest_map_done(struct guest_map *map)
{
	symbols_free(TAKE_PTR(map->symbols));
}
