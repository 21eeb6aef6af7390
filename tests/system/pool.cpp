// pool SECONDS
//
// Brief parallel loops of oneTBB between stretches of serial work, through which its worker looks for more.
// The stretches vary in length, or the loops would fall into step with a sampler's timer.
// Prints the worker's id, and the share of its CPU time that it spent outside the loops' bodies.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <unistd.h>

static double seconds(clockid_t clock)
{
	timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static double work(double length)
{
	double began = seconds(CLOCK_MONOTONIC), now;

	while ((now = seconds(CLOCK_MONOTONIC)) < began + length)
		for (volatile int i = 0; i < 200; i = i + 1)
			;
	return now - began;
}

int main(int, char **argv)
{
	tbb::global_control two(tbb::global_control::max_allowed_parallelism, 2);
	const pid_t first = gettid();
	std::atomic<pid_t> worker;
	std::atomic<double> worked{0};

	for (double end = seconds(CLOCK_MONOTONIC) + atof(argv[1]); seconds(CLOCK_MONOTONIC) < end; work(40e-6 + 40e-6 * drand48()))
		tbb::parallel_for(0, 2, [&](int) {
			thread_local pid_t me = gettid();
			double took = work(20e-6);

			if (me != first)
				worker = me, worked = worked + took;
		});
	printf("%d %.4f\n", worker.load(), 1 - worked / (seconds(CLOCK_PROCESS_CPUTIME_ID) - seconds(CLOCK_THREAD_CPUTIME_ID)));
}
