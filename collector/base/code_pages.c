#include "base/code_pages.h"

#include <link.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

/* The pages that the loader has changed would come back as they are in the file. */
static bool has_text_relocations(const struct dl_phdr_info *object)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Dyn) *entry =
			(const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);

		for (; object->dlpi_phdr[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL;
		     entry++)
			if (entry->d_tag == DT_TEXTREL ||
			    (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL)))
				return true;
	}
	return false;
}

static int release_object(struct dl_phdr_info *object, _unused_ size_t size, _unused_ void *context)
{
	uintptr_t page_size = getpagesize();

	if (has_text_relocations(object))
		return 0;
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
