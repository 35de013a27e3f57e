/* The size in four bytes, the least significant first; then the message, with its names in it. */
#include "history/wire.h"

#include <endian.h>
#include <string.h>

#include "history/codec.h"

/* More than in a file: nothing here is thinned, and the names are a part of it. */
#define WIRE_SIZE_MAX (8 * MESSAGE_SIZE_MAX)

void frame_encode(const struct frame *frame, struct buf *out)
{
	_cleanup_(dictionary_done) struct dictionary names = {};
	size_t start = out->size;
	uint32_t length = 0;

	buf_add(out, &length, sizeof(length));
	frame_pack(frame, &names, true, out);
	if (out->failed)
		return;
	length = htole32(out->size - start - sizeof(length));
	memcpy(out->data + start, &length, sizeof(length));
}

ssize_t frame_decode(const void *data, size_t size, struct frame **ret)
{
	_cleanup_(message_freep) Stored__Frame *message = NULL;
	_cleanup_(frame_unrefp) struct frame *frame = NULL;
	_cleanup_(dictionary_done) struct dictionary names = {};
	uint32_t length;
	int err;

	if (size < sizeof(length))
		return 0;
	memcpy(&length, data, sizeof(length));
	length = le32toh(length);
	if (length > WIRE_SIZE_MAX)
		return -EBADMSG;
	if (size - sizeof(length) < length)
		return 0;
	err = message_unpack(&stored__frame__descriptor, (const char *)data + sizeof(length),
			     length, &message);
	if (err < 0 || !message->names)
		return err ?: -EBADMSG;
	err = dictionary_unpack(&names, message->names);
	if (err < 0)
		return err;
	if (!frame_message_is_valid(message, &names))
		return -EBADMSG;
	frame = frame_new();
	if (!frame || frame_unpack(message, &names, frame) < 0)
		return -ENOMEM;
	*ret = TAKE_PTR(frame);
	return (ssize_t)(sizeof(length) + length);
}
