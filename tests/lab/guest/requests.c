// SPDX-License-Identifier: GPL-2.0
/*
 * A service for the lab: requests NAME SECONDS PER_SECOND INSTRUCTIONS
 * Requests arrive at random, whether or not the earlier ones have been answered, and at the same
 * moments in every run. It prints the median and the 99th percentile of the responses, in ms.
 */
#define _GNU_SOURCE
#include "work.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

static int rising(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int argc, char **argv)
{
	int64_t arrival = now_ns();
	double *responses;
	size_t all;

	if (argc != 5 || !(all = atof(argv[2]) * atof(argv[3])))
		errx(2, "usage: requests NAME SECONDS PER_SECOND INSTRUCTIONS");
	responses = calloc(all, sizeof(*responses));
	prctl(PR_SET_NAME, argv[1]);
	for (size_t i = 0; i < all; i++) {
		arrival += (int64_t)(-log(1 - drand48()) / atof(argv[3]) * 1e9);
		if (arrival > now_ns())
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
					&(struct timespec){ arrival / 1000000000, arrival % 1000000000 }, NULL);
		work(LAB_ENDLESS, atof(argv[4]));
		responses[i] = (now_ns() - arrival) / 1e6;
	}
	qsort(responses, all, sizeof(*responses), rising);
	printf("%.4f %.4f\n", responses[all / 2], responses[all * 99 / 100]);
	return 0;
}
