/*
 * ranks STEPS CLASS INSTRUCTIONS [CLASS INSTRUCTIONS]...
 *
 * A thread per pair, on CPUs from 0, does that much work of that class in each step, then spins
 * until the others have too. Prints the seconds that it all took.
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_RANKS 8

static char **pairs;
static long steps, ranks;
static atomic_long arrivals;

static double count(int counter)
{
	uint64_t value;

	if (read(counter, &value, sizeof(value)) != sizeof(value))
		err(1, "reading the counter");
	return value;
}

static void *run_rank(void *argument)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .config = PERF_COUNT_HW_INSTRUCTIONS, .pinned = 1
	};
	long rank = (long)argument;
	int counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	double owed = 0;
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(rank, &cpu);
	if (counter < 0 || sched_setaffinity(0, sizeof(cpu), &cpu))
		err(1, "starting rank %ld", rank);
	for (long step = 1; step <= steps; step++) {
		double goal;

		prctl(PR_SET_NAME, pairs[2 * rank]);
		goal = count(counter) + owed + atof(pairs[2 * rank + 1]);
		/* The host may hold a virtual CPU past its goal. That work counts towards the next. */
		while ((owed = goal - count(counter)) > 0)
			for (volatile int i = 0; i < 5000; i++)
				;
		/* Spinning retires instructions at a rate of its own. */
		prctl(PR_SET_NAME, "waiting");
		arrivals++;
		while (arrivals < step * ranks)
			;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[MAX_RANKS];
	struct timespec start, end;

	ranks = (argc - 2) / 2;
	if (argc % 2 || ranks < 1 || ranks > MAX_RANKS)
		errx(2, "usage: ranks STEPS CLASS INSTRUCTIONS [CLASS INSTRUCTIONS]...");
	steps = atol(argv[1]);
	pairs = argv + 2;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long rank = 0; rank < ranks; rank++)
		if (pthread_create(&threads[rank], NULL, run_rank, (void *)rank))
			errx(1, "cannot start rank %ld", rank);
	for (long rank = 0; rank < ranks; rank++)
		pthread_join(threads[rank], NULL);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%.4f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
	return 0;
}
