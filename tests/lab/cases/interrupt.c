// interrupt PID MICROSECONDS
//
// Sends SIGTERM, and SIGKILL that much later. A shell would fork to sleep, and wait its turn for a CPU,
// either of which can outlast a shutdown.
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sched_param first = { .sched_priority = sched_get_priority_max(SCHED_FIFO) };

	if (argc != 3 || sched_setscheduler(0, SCHED_FIFO, &first) || kill(atoi(argv[1]), SIGTERM))
		return 1;
	usleep(atoi(argv[2]));
	kill(atoi(argv[1]), SIGKILL);
	return 0;
}
