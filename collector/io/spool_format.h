/* The bytes of the spool's files, as docs/spool-format.md lays them down. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPOOL_VERSION 1
#define SPOOL_SEGMENT_HEADER_SIZE 16
#define SPOOL_RECORD_HEADER_SIZE 32
#define SPOOL_CURSOR_SIZE 40

struct spool_record {
	int64_t time_ms; /* of the collection */
	uint32_t samples;
	uint32_t encoding; /* the writer's word for what the body is */
	const char *body;
	size_t size;
};

/* Every record before this place is done with. */
struct spool_cursor {
	uint64_t segment;
	uint64_t offset;
	int64_t time_ms; /* of the last such record */
};

void spool_pack_segment_header(uint8_t out[SPOOL_SEGMENT_HEADER_SIZE]);
/* 0 if the header is damaged. */
uint32_t spool_segment_version(const char *data, size_t size);

/* The offset is the header's in its file: a header is valid nowhere else. */
void spool_pack_record_header(uint8_t out[SPOOL_RECORD_HEADER_SIZE],
			      const struct spool_record *record, uint64_t offset);

enum spool_parse {
	SPOOL_PARSE_OK,
	SPOOL_PARSE_BAD_BODY, /* cut short or changed; the record's other fields hold */
	SPOOL_PARSE_NO_RECORD,
};

enum spool_parse spool_parse_record(const char *data, size_t size, uint64_t offset,
				    struct spool_record *record);

void spool_pack_cursor(uint8_t out[SPOOL_CURSOR_SIZE], const struct spool_cursor *cursor);
bool spool_parse_cursor(const char *data, size_t size, struct spool_cursor *cursor);
