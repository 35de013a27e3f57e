/*
 * small_packets: print a line, then send small datagrams to a socket of its own on the loopback
 * device for ever, with a short spin after each. Run it in a network namespace of its own.
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#define SPINS 1500

int main(void)
{
	struct sockaddr_in address = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	char payload[64] = "";

	if (fd < 0 || bind(fd, &address, sizeof(address)) < 0 ||
	    connect(fd, &address, sizeof(address)) < 0 || puts("ready") < 0 || fflush(stdout) != 0)
		err(1, "cannot make a socket");
	while (write(fd, payload, sizeof(payload)) > 0)
		for (volatile int i = 0; i < SPINS; i++)
			;
	err(1, "cannot send");
}
