/*
 * load busy|asleep N        holds N threads, and prints a line once they all exist
 * load pipe|fork|count PID  ends that process, and prints its own context switches, forks or loops
 *                           per second, just before and just after
 */
#define _GNU_SOURCE
#include <err.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void *thread(void *busy)
{
	for (;;)
		if (!busy)
			pause();
	return NULL;
}

static void hold(int threads, void *busy)
{
	pthread_attr_t small;
	pthread_t id;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 32 << 10);
	while (threads--)
		if (pthread_create(&id, &small, thread, busy))
			errx(1, "cannot make that many threads; raise kernel.pid_max and kernel.threads-max");
	puts("ready");
	fflush(stdout);
	pause();
}

static int pass(int from, int to)
{
	char ball;

	return read(from, &ball, 1) == 1 && write(to, &ball, 1) == 1;
}

static int rally(void)
{
	for (int i = 0; i < 50; i++)
		pass(back[0], there[1]);
	return 100;
}

static int fork_one(void)
{
	if (fork() == 0)
		_exit(0);
	return wait(NULL) > 0;
}

static int count(void)
{
	for (volatile int i = 0; i < 10000; i++)
		;
	return 1;
}

static double rate(int (*step)(void), double seconds)
{
	double start = now(), done = 0;

	while (now() - start < seconds)
		done += step();
	return done / (now() - start);
}

/* A shared host's speed changes by tens of per cent within a second, so the two are brief and close. */
static void compare(int (*step)(void), pid_t daemon)
{
	struct pollfd ended = { syscall(SYS_pidfd_open, daemon, 0), POLLIN, 0 };
	double with;

	rate(step, 0.4);
	with = rate(step, 0.05);
	if (ended.fd < 0 || poll(&ended, 1, 0) || kill(daemon, SIGTERM))
		errx(1, "the daemon is not running");
	while (!poll(&ended, 1, 0))
		step();
	rate(step, 0.02);
	printf("%.0f %.0f\n", with, rate(step, 0.05));
}

int main(int argc, char **argv)
{
	cpu_set_t one;

	if (argc != 3)
		errx(2, "usage: load busy|asleep THREADS, or load pipe|fork|count PID");
	if (!strcmp(argv[1], "busy") || !strcmp(argv[1], "asleep"))
		hold(atoi(argv[2]), argv[1][0] == 'b' ? argv : NULL);

	/* On one CPU each step is a context switch, and none is a wake-up from idle. */
	CPU_ZERO(&one);
	CPU_SET(0, &one);
	sched_setaffinity(0, sizeof(one), &one);
	if (strcmp(argv[1], "pipe")) {
		compare(strcmp(argv[1], "fork") ? count : fork_one, atoi(argv[2]));
		return 0;
	}
	if (pipe(there) || pipe(back) || write(back[1], "", 1) != 1)
		err(1, "pipe");
	if (fork() == 0) {
		close(there[1]);
		while (pass(there[0], back[1]))
			;
		_exit(0);
	}
	compare(rally, atoi(argv[2]));
}
