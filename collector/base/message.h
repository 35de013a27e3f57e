#pragma once

#include <errno.h>
#include <protobuf-c/protobuf-c.h>
#include <string.h>

#include "base/buf.h"

static inline void message_append(struct buf *out, const ProtobufCMessage *message)
{
	char *room = buf_reserve(out, protobuf_c_message_get_packed_size(message));

	if (room)
		buf_commit(out, protobuf_c_message_pack(message, (uint8_t *)room));
}

/*
 * `ret` points to a pointer of that type. protobuf-c gives NULL both for bad bytes and for lack of
 * memory, and only bad bytes are a reason to drop data.
 */
static inline int message_unpack(const ProtobufCMessageDescriptor *type, const void *data,
				 size_t size, void *ret)
{
	void *message;

	errno = 0;
	message = protobuf_c_message_unpack(type, NULL, size, data);
	memcpy(ret, &message, sizeof(message));
	if (message)
		return 0;
	return errno == ENOMEM ? -ENOMEM : -EBADMSG;
}
