/* Spins under the name in argv[1]. Each further argument is a call to make, or a thread id to
 * send "low" for, as the library would if it could. After each, it prints its core's real speed
 * and the number of CPUs that it may use: the medians of readings over several intervals. */
#define _GNU_SOURCE
#include "../guest/work.h"

#include <sched.h>
#include <state_recommendations.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define READINGS 5

static const struct {
	const char *name;
	int (*make)(void);
} calls[] = {
	{ "low", low_freq },	  { "mid", mid_freq }, { "high", high_freq },
	{ "ignore", ignore_task }, { "dynamic", continue_dynamically },
};

static int send_low_for(int tid)
{
	struct sockaddr_un address = { AF_UNIX, "/run/seeker/control.sock" };
	int daemon = socket(AF_UNIX, SOCK_STREAM, 0);

	if (connect(daemon, (struct sockaddr *)&address, sizeof(address)))
		return -1;
	dprintf(daemon, "{\"command\":\"hint\",\"tid\":%d,\"hint\":\"low\"}\n", tid);
	return close(daemon);
}

static int call(const char *name)
{
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (!strcmp(name, calls[i].name))
			return calls[i].make();
	return send_low_for(atoi(name));
}

static void spin(double seconds)
{
	work(now_ns() + seconds * 1e9, LAB_ENDLESS);
}

static long own_mhz(void)
{
	FILE *truth = fopen("/proc/lab_truth", "r");
	char own[32], key[64];
	long value = 0;

	snprintf(own, sizeof(own), "cpu%d.khz", sched_getcpu());
	while (fscanf(truth, "%63s %ld", key, &value) == 2 && strcmp(key, own))
		;
	fclose(truth);
	return value / 1000;
}

static int compare(const void *a, const void *b)
{
	return *(const long *)a - *(const long *)b;
}

static long median(long *readings)
{
	qsort(readings, READINGS, sizeof(*readings), compare);
	return readings[READINGS / 2];
}

static void report(void)
{
	long mhz[READINGS], cpus[READINGS];
	cpu_set_t mask;

	for (int i = 0; i < READINGS; i++) {
		spin(0.1);
		mhz[i] = own_mhz();
		sched_getaffinity(0, sizeof(mask), &mask);
		cpus[i] = CPU_COUNT(&mask);
	}
	printf("%ld/%ld\n", median(mhz), median(cpus));
}

int main(int argc, char **argv)
{
	prctl(PR_SET_NAME, argv[1]);
	for (int i = 2; i < argc; i++) {
		if (call(argv[i]))
			err(1, "%s", argv[i]);
		spin(0.7);
		report();
	}
	return 0;
}
