// SPDX-License-Identifier: GPL-2.0
/*
 * ranks STEPS CLASS INSTRUCTIONS [CLASS INSTRUCTIONS]...
 *
 * A thread per pair, on CPUs from 0, does that much work of that class in each step, then spins
 * until the others have too. With TAKE_TURNS set, each takes the next one's pair at every step.
 * It spins by itself, or built with -fopenmp or -DMPI, in that runtime.
 * Prints the seconds that the steps took, and the machine's energy meanwhile in microjoules.
 */
#define _GNU_SOURCE
#include "work.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef MPI
#include <mpi.h>
#elif defined _OPENMP
#include <omp.h>
#endif

#define MAX_RANKS 64
/* A runtime sets itself up in the first steps, which are not timed. */
#define WARM_UP 4
/* Waiting retires instructions at a rate of its own. A runtime's loop is cheap only under this name. */
#if defined MPI || defined _OPENMP
#define WAITING "waiting"
#else
#define WAITING "polling"
#endif

static char **pairs;
static long steps, ranks;

static void wait_for_all(long barriers)
{
#ifdef MPI
	MPI_Barrier(MPI_COMM_WORLD);
#elif defined _OPENMP
#pragma omp barrier
#else
	static atomic_long arrivals;
	int64_t began = now_ns();

	arrivals++;
	/* Each look comes after a small part of the wait so far. */
	while (arrivals < barriers * ranks)
		work(now_ns() + 20000 + (now_ns() - began) / 16, LAB_ENDLESS);
#endif
}

static double microjoules(void)
{
	FILE *file = fopen("/sys/class/powercap/intel-rapl:0/energy_uj", "r");
	double energy;

	if (!file || fscanf(file, "%lf", &energy) != 1)
		err(1, "reading the energy");
	fclose(file);
	return energy;
}

static void become(int class, const char *name)
{
	if (write(class, name, strlen(name)) < 0)
		err(1, "taking the class %s", name);
}

static void *run_rank(void *argument)
{
	long rank = (long)argument;
	int class = open("/proc/lab_class", O_WRONLY), turns = !!getenv("TAKE_TURNS");
	double energy = 0;
	int64_t began = 0;
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(rank, &cpu);
	if (sched_setaffinity(0, sizeof(cpu), &cpu))
		err(1, "starting rank %ld", rank);
	for (long step = 1; step <= WARM_UP + steps; step++) {
		char **pair = pairs + 2 * ((rank + turns * step) % ranks);

		become(class, pair[0]);
		work(LAB_ENDLESS, atof(pair[1]));
		become(class, WAITING);
		wait_for_all(step);
		if (rank == 0 && step == WARM_UP) {
			energy = microjoules();
			began = now_ns();
		}
	}
	become(class, "timing");
	if (rank == 0)
		printf("%.4f %.0f\n", (now_ns() - began) / 1e9, microjoules() - energy);
	return NULL;
}

int main(int argc, char **argv)
{
	ranks = (argc - 2) / 2;
	if (argc % 2 || ranks < 1 || ranks > MAX_RANKS)
		errx(2, "usage: ranks STEPS CLASS INSTRUCTIONS [CLASS INSTRUCTIONS]...");
	steps = atol(argv[1]);
	pairs = argv + 2;
#ifdef MPI
	int rank;

	MPI_Init(NULL, NULL);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	run_rank((void *)(long)rank);
	MPI_Finalize();
#elif defined _OPENMP
#pragma omp parallel num_threads(ranks)
	run_rank((void *)(long)omp_get_thread_num());
#else
	pthread_t threads[MAX_RANKS];

	for (long rank = 0; rank < ranks; rank++)
		if (pthread_create(&threads[rank], NULL, run_rank, (void *)rank))
			errx(1, "cannot start rank %ld", rank);
	for (long rank = 0; rank < ranks; rank++)
		pthread_join(threads[rank], NULL);
#endif
	return 0;
}
