/*
 * ranks STEPS CLASS INSTRUCTIONS [CLASS INSTRUCTIONS]...
 *
 * A thread per pair, on CPUs from 0, does that much work of that class in each step, then spins
 * until the others have too. With TAKE_TURNS set, each takes the next one's pair at every step.
 * It spins by itself, or built with -fopenmp or -DMPI, in that runtime.
 * Prints the seconds that the steps took, and the machine's energy meanwhile in microjoules.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef MPI
#include <mpi.h>
#elif defined _OPENMP
#include <omp.h>
#endif

#define MAX_RANKS 8
/* A halt spares the host, but can last until the next timer tick. So a step's end has none. */
#define UNHALTED_SHARE 0.15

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

	arrivals++;
	while (arrivals < barriers * ranks)
		;
#endif
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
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

static double count(int counter)
{
	uint64_t value;

	if (read(counter, &value, sizeof(value)) != sizeof(value))
		err(1, "reading the counter");
	return value;
}

static void become(int class, const char *name)
{
	if (write(class, name, strlen(name)) < 0)
		err(1, "taking the class %s", name);
}

static void *run_rank(void *argument)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr), .config = PERF_COUNT_HW_INSTRUCTIONS, .pinned = 1
	};
	long rank = (long)argument;
	int counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	double owed = 0, began, energy;
	int halt = open("/proc/lab_halt", O_RDONLY), class = open("/proc/lab_class", O_WRONLY);
	int turns = !!getenv("TAKE_TURNS");
	cpu_set_t cpu;

	CPU_ZERO(&cpu);
	CPU_SET(rank, &cpu);
	if (counter < 0 || sched_setaffinity(0, sizeof(cpu), &cpu))
		err(1, "starting rank %ld", rank);
	wait_for_all(1);
	energy = microjoules();
	began = seconds();
	for (long step = 1; step <= steps; step++) {
		char **pair = pairs + 2 * ((rank + turns * step) % ranks);
		double goal;

		become(class, pair[0]);
		goal = count(counter) + owed + atof(pair[1]);
		/* The host may hold a virtual CPU past its goal. That work counts towards the next. */
		while ((owed = goal - count(counter)) > 0)
			if (owed < UNHALTED_SHARE * atof(pair[1]) || read(halt, &(char){0}, 1) < 0)
				for (volatile int i = 0; i < 5000; i++)
					;
		/* Spinning retires instructions at a rate of its own. */
		become(class, "waiting");
		wait_for_all(step + 1);
	}
	if (rank == 0)
		printf("%.4f %.0f\n", seconds() - began, microjoules() - energy);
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
