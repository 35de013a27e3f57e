/* pause: what a pod's sandbox runs. It sleeps until SIGTERM. */
#include <signal.h>
#include <unistd.h>

static void stop(int signal)
{
	_exit(signal != SIGTERM);
}

int main(void)
{
	signal(SIGTERM, stop);
	for (;;)
		pause();
}
