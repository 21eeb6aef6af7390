/*
 * unequal SECONDS SHARE
 *
 * Two OpenMP threads, or with -DMPI two processes, meet at a barrier every 4 ms. The second has
 * SHARE of the first one's work. With -DSPIN=STATEMENT the threads have a barrier of their own,
 * which does that as it waits. Each prints its thread's id and the share of its CPU time
 * that it waited.
 */
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef MPI
#include <mpi.h>
#else
#include <omp.h>
#endif

#define STEP_SECONDS 0.004

static double read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double now(void) { return read_clock(CLOCK_MONOTONIC); }
static double cpu_time(void) { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

static void run_rank(int rank, double seconds, double share)
{
	double began = cpu_time(), waited = 0;

	for (int step = 0; step < seconds / STEP_SECONDS; step++) {
		double arrival, goal = now() + STEP_SECONDS * (rank ? share : 1);

		while (now() < goal)
			for (volatile int i = 0; i < 1000; i++)
				;
		arrival = cpu_time();
#ifdef MPI
		MPI_Barrier(MPI_COMM_WORLD);
#elif defined SPIN
		static atomic_int arrivals;

		for (arrivals++; arrivals < 2 * (step + 1);)
			SPIN;
#else
#pragma omp barrier
#endif
		waited += cpu_time() - arrival;
	}
	printf("%d %.4f\n", gettid(), waited / (cpu_time() - began));
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: unequal SECONDS SHARE");
#ifdef MPI
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	run_rank(rank, atof(argv[1]), atof(argv[2]));
	MPI_Finalize();
#else
#pragma omp parallel num_threads(2)
	run_rank(omp_get_thread_num(), atof(argv[1]), atof(argv[2]));
#endif
	return 0;
}
