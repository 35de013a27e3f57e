/* A guest's kallsyms, which its tenant may have written. */
#include "support.h"

#include "profile/guest_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(guest_map_done) struct guest_map map = {};
	FILE *file = size > 0 ? fmemopen((void *)data, size, "r") : NULL;
	const uint64_t offsets[] = { 0, 1, 2, 0x1000, INT32_MAX, 1ULL << 32, -1ULL, INT32_MIN };

	if (!file)
		return 0;
	symbols_read(file, NULL, NULL, &map.symbols);
	fclose(file);
	for (size_t i = 0; map.symbols && i < ARRAY_SIZE(offsets); i++) {
		struct stack_frame frame =
			guest_map_frame(&map, 1, map.symbols->anchor + offsets[i]);

		CHECK(frame.kind == CODE_GUEST && frame.offset == 0);
		CHECK(strcmp(frame.function, "[guest.kernel]") == 0 ||
		      memmem(data, size, frame.function, strlen(frame.function)));
	}
	return 0;
}
