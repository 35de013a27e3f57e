#include "base/code_pages.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

static int release_object(struct dl_phdr_info *object, size_t size, void *context)
{
	uintptr_t page_size = getpagesize();

	(void)size, (void)context;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;
		uintptr_t end = (start + segment->p_filesz) / page_size * page_size;

		start = roundup(start, page_size);
		if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W) || end <= start)
			continue;
		madvise((void *)start, end - start, MADV_COLD);
		madvise((void *)start, end - start, MADV_DONTNEED);
	}
	return 0;
}

void code_pages_release(void)
{
	dl_iterate_phdr(release_object, NULL);
}
