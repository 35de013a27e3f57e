/* Preloaded: while the file that $UNPACK_NO_MEMORY names exists, protobuf-c gets no memory. */
#include <dlfcn.h>
#include <errno.h>
#include <protobuf-c/protobuf-c.h>
#include <stdlib.h>
#include <unistd.h>

static void *refuse(void *context, size_t size)
{
	(void)context;
	(void)size;
	errno = ENOMEM;
	return NULL;
}

ProtobufCMessage *protobuf_c_message_unpack(const ProtobufCMessageDescriptor *descriptor,
					    ProtobufCAllocator *allocator, size_t len,
					    const uint8_t *data)
{
	typeof(protobuf_c_message_unpack) *real = dlsym(RTLD_NEXT, "protobuf_c_message_unpack");
	ProtobufCAllocator refusing = { .alloc = refuse };
	const char *flag = getenv("UNPACK_NO_MEMORY");

	return real(descriptor, flag && access(flag, F_OK) == 0 ? &refusing : allocator, len, data);
}
