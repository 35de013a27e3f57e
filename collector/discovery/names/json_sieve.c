/* This only finds where values begin and end. Whether what is kept is valid is left to jansson. */
#include "discovery/names/json_sieve.h"

#include <errno.h>
#include <string.h>

static void keep(struct json_sieve *sieve, char byte)
{
	if (sieve->kept.size < JSON_SIEVE_SIZE_MAX)
		buf_add(&sieve->kept, &byte, 1);
	else
		sieve->too_large = true;
}

static bool in_array(const struct json_sieve *sieve)
{
	return sieve->depth > 0 && sieve->levels[sieve->depth - 1].is_array;
}

static bool in_split_array(const struct json_sieve *sieve)
{
	return in_array(sieve) && sieve->levels[sieve->depth - 1].shape->split;
}

static int hand_over(struct json_sieve *sieve, size_t start, bool is_element)
{
	json_t *value = NULL;
	int err;

	if (sieve->kept.failed)
		return -ENOMEM;
	if (!sieve->too_large) {
		value = json_loadb(sieve->kept.data + start, sieve->kept.size - start,
				   JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
		if (!value)
			return -EBADMSG;
	}
	sieve->kept.size = start;
	sieve->too_large = start >= JSON_SIEVE_SIZE_MAX;
	err = sieve->found(value, is_element, sieve->context);
	json_decref(value);
	return err;
}

static int open_level(struct json_sieve *sieve, char byte)
{
	const struct json_shape *shape = TAKE_PTR(sieve->member);

	if (sieve->depth == 0)
		shape = sieve->shape;
	else if (in_array(sieve))
		shape = sieve->levels[sieve->depth - 1].shape;
	if (!shape || sieve->depth == JSON_SIEVE_DEPTH_MAX)
		return -EBADMSG;
	if (in_split_array(sieve))
		sieve->element_start = sieve->kept.size;
	sieve->levels[sieve->depth].shape = shape;
	sieve->levels[sieve->depth++].is_array = byte == '[';
	keep(sieve, byte);
	return 0;
}

static int close_level(struct json_sieve *sieve, char byte)
{
	if (in_array(sieve) != (byte == ']'))
		return -EBADMSG;
	keep(sieve, byte);
	if (--sieve->depth == 0)
		return hand_over(sieve, 0, false);
	return in_split_array(sieve) ? hand_over(sieve, sieve->element_start, true) : 0;
}

static void begin_member(struct json_sieve *sieve)
{
	const struct json_shape *member = sieve->levels[sieve->depth - 1].shape->members;

	while (member->key && (strlen(member->key) != sieve->key_length ||
			       memcmp(member->key, sieve->key, sieve->key_length) != 0))
		member++;
	if (!member->key) {
		sieve->mode = SIEVE_SKIP;
		return;
	}
	if (sieve->kept.size > 0 && sieve->kept.data[sieve->kept.size - 1] != '{')
		keep(sieve, ',');
	keep(sieve, '"');
	for (const char *letter = member->key; *letter; letter++)
		keep(sieve, *letter);
	keep(sieve, '"');
	keep(sieve, ':');
	if (member->members)
		sieve->member = member;
	else
		sieve->mode = SIEVE_COPY;
}

static void take_value_byte(struct json_sieve *sieve, char byte)
{
	if (byte == '"')
		sieve->in_string = true;
	else if (byte == '{' || byte == '[')
		sieve->value_depth++;
	else if (byte == '}' || byte == ']')
		sieve->value_depth--;
	if (sieve->mode == SIEVE_COPY)
		keep(sieve, byte);
}

static int take_structure_byte(struct json_sieve *sieve, char byte)
{
	if (byte == '{' || byte == '[')
		return open_level(sieve, byte);
	if (sieve->depth == 0)
		return -EBADMSG;
	if (byte == '}' || byte == ']')
		return close_level(sieve, byte);
	if (byte == ',') {
		if (in_array(sieve) && !in_split_array(sieve))
			keep(sieve, byte);
	} else if (sieve->member || in_array(sieve)) {
		/* A scalar, usually null, where the shape has members. */
		sieve->member = NULL;
		sieve->mode = in_split_array(sieve) ? SIEVE_SKIP : SIEVE_COPY;
		take_value_byte(sieve, byte);
	} else if (byte == '"') {
		sieve->mode = SIEVE_KEY;
		sieve->in_string = true;
		sieve->key_length = 0;
	} else if (byte == ':') {
		begin_member(sieve);
	} else {
		return -EBADMSG;
	}
	return 0;
}

static void take_string_byte(struct json_sieve *sieve, char byte)
{
	sieve->in_string = sieve->escaped || byte != '"';
	sieve->escaped = !sieve->escaped && byte == '\\';
	if (sieve->mode == SIEVE_COPY)
		keep(sieve, byte);
	else if (sieve->mode == SIEVE_KEY && !sieve->in_string)
		sieve->mode = SIEVE_STRUCTURE;
	else if (sieve->mode == SIEVE_KEY && sieve->key_length < sizeof(sieve->key))
		sieve->key[sieve->key_length++] = byte;
}

static int take_byte(struct json_sieve *sieve, char byte)
{
	if (sieve->in_string) {
		take_string_byte(sieve, byte);
		return 0;
	}
	if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t')
		return 0;
	if (sieve->value_depth == 0 && (byte == ',' || byte == '}' || byte == ']'))
		sieve->mode = SIEVE_STRUCTURE;
	if (sieve->mode == SIEVE_STRUCTURE)
		return take_structure_byte(sieve, byte);
	take_value_byte(sieve, byte);
	return 0;
}

int json_sieve_feed(struct json_sieve *sieve, const char *data, size_t size)
{
	int err = 0;

	for (size_t i = 0; i < size && err == 0; i++)
		err = take_byte(sieve, data[i]);
	return err;
}

void json_sieve_done(struct json_sieve *sieve)
{
	buf_done(&sieve->kept);
}

const char *json_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : NULL;
}
