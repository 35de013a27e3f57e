/*
 * deep_reader ROUNDS DEVICE...: in each round, submit many direct reads to each device at once, and
 * wait for them all. Prints the bytes read.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEVICES_MAX 32
/* A loop device queues 128. */
#define DEPTH 120
#define BLOCK 4096

int main(int argc, char **argv)
{
	static struct iocb reads[DEVICES_MAX * DEPTH], *list[DEVICES_MAX * DEPTH];
	static struct io_event results[DEVICES_MAX * DEPTH];
	static _Alignas(BLOCK) char block[BLOCK];
	aio_context_t context = 0;
	long count = 0, bytes = 0;

	if (argc < 3 || argc - 2 > DEVICES_MAX)
		errx(2, "usage: deep_reader ROUNDS DEVICE...");
	for (char **device = argv + 2; *device; device++) {
		int fd = open(*device, O_RDONLY | O_DIRECT);

		if (fd < 0)
			err(1, "%s", *device);
		/* The gaps keep the kernel from merging them. */
		for (long i = 0; i < DEPTH; i++, count++) {
			reads[count] = (struct iocb){ .aio_lio_opcode = IOCB_CMD_PREAD,
						      .aio_fildes = fd,
						      .aio_buf = (uintptr_t)block,
						      .aio_nbytes = BLOCK,
						      .aio_offset = 2 * i * BLOCK };
			list[count] = &reads[count];
		}
	}
	if (syscall(SYS_io_setup, count, &context) < 0)
		err(1, "io_setup");
	for (long rounds = strtol(argv[1], NULL, 10); rounds > 0; rounds--) {
		if (syscall(SYS_io_submit, context, count, list) != count ||
		    syscall(SYS_io_getevents, context, count, count, results, NULL) != count)
			err(1, "cannot read");
		for (long i = 0; i < count; i++)
			bytes += results[i].res;
	}
	printf("%ld\n", bytes);
	return 0;
}
