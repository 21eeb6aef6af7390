// SPDX-License-Identifier: GPL-2.0
/*
 * A service for the lab: requests NAME SECONDS PER_SECOND INSTRUCTIONS
 * Requests arrive at random, whether or not the earlier ones have been answered, and at the same
 * moments in every run. It prints the median and the 99th percentile of the responses, in ms.
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static uint64_t count(int counter)
{
	uint64_t instructions;

	if (read(counter, &instructions, sizeof(instructions)) != sizeof(instructions))
		errx(1, "lost the instruction counter");
	return instructions;
}

static int rising(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .config = PERF_COUNT_HW_INSTRUCTIONS, .pinned = 1 };
	int counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	struct timespec arrival, now;
	double *responses;
	size_t all;

	if (argc != 5 || counter < 0 || !(all = atof(argv[2]) * atof(argv[3])))
		errx(2, "usage: requests NAME SECONDS PER_SECOND INSTRUCTIONS");
	responses = calloc(all, sizeof(*responses));
	prctl(PR_SET_NAME, argv[1]);
	clock_gettime(CLOCK_MONOTONIC, &arrival);
	for (size_t i = 0; i < all; i++) {
		long ns = arrival.tv_nsec - log(1 - drand48()) / atof(argv[3]) * 1e9;
		uint64_t end;

		arrival = (struct timespec){ arrival.tv_sec + ns / 1000000000, ns % 1000000000 };
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &arrival, NULL);
		for (end = count(counter) + atof(argv[4]); count(counter) < end;)
			;
		clock_gettime(CLOCK_MONOTONIC, &now);
		responses[i] = (now.tv_sec - arrival.tv_sec) * 1e3 + (now.tv_nsec - arrival.tv_nsec) / 1e6;
	}
	qsort(responses, all, sizeof(*responses), rising);
	printf("%.3f %.3f\n", responses[all / 2], responses[all * 99 / 100]);
	return 0;
}
