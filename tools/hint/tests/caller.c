/* Makes the calls named by its arguments, and prints "TID RESULT ERRNO" for each.
 * "thread" and "fork" call low_freq from a new thread or process; "flood" calls it until it
 * fails. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <state_recommendations.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void report(int result)
{
	dprintf(1, "%d %d %d\n", gettid(), result, result ? errno : 0);
}

static void *in_thread(void *unused)
{
	/* A pending cancellation must not strike inside the call. */
	pthread_cancel(pthread_self());
	int result = low_freq();
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	report(result);
	return unused;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		pthread_t thread;

		if (!strcmp(argv[i], "low")) {
			report(low_freq());
		} else if (!strcmp(argv[i], "mid")) {
			report(mid_freq());
		} else if (!strcmp(argv[i], "high")) {
			report(high_freq());
		} else if (!strcmp(argv[i], "dynamic")) {
			report(continue_dynamically());
		} else if (!strcmp(argv[i], "ignore")) {
			report(ignore_task());
		} else if (!strcmp(argv[i], "thread")) {
			pthread_create(&thread, NULL, in_thread, NULL);
			pthread_join(thread, NULL);
		} else if (!strcmp(argv[i], "fork")) {
			if (fork() == 0) {
				report(low_freq());
				_exit(0);
			}
			wait(NULL);
		} else if (!strcmp(argv[i], "flood")) {
			while (low_freq() == 0)
				;
			report(-1);
		}
	}
	return 0;
}
