/*
 * busy KIND SECONDS
 *
 * Real work in a tight loop, each kind of which resembles waiting in some way. It never waits.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CELLS (1 << 24)

static volatile sig_atomic_t stop;
static volatile uint64_t result;
static uint32_t *cells;

static uint64_t mix(uint64_t x)
{
	x ^= x << 13;
	x ^= x >> 7;
	return x ^ x << 17;
}

static void count(void)
{
	uint64_t n = 0;

	while (!stop)
		n++;
	result = n;
}

static void search(void)
{
	uint64_t n = 1, goal = result;

	while (!stop && mix(n) != goal)
		n++;
	result = n;
}

static void chase(void)
{
	uint32_t at = 0;

	for (uint32_t i = 0; i < CELLS; i++)
		cells[i] = (i * 1664525 + 1013904223) % CELLS;
	while (!stop)
		at = cells[at];
	result = at;
}

/* The turn that would skip the work looks like a bounded spin. */
static void flagged(void)
{
	const volatile uint32_t *wanted = cells + CELLS - 1;

	for (cells[CELLS - 1] = 1; !stop;)
		for (uint32_t i = 0; i < 1000; i++)
			if (__builtin_expect(*wanted, 0))
				cells[i]++;
}

/* Each lock is free, and misses the cache. */
static void locks(void)
{
	for (uint64_t x = 1; !stop; x = mix(x)) {
		atomic_uint *lock = (atomic_uint *)&cells[x % CELLS];

		do
			while (atomic_load_explicit(lock, memory_order_relaxed))
#ifdef __x86_64__
				__builtin_ia32_pause();
#else
				asm volatile("yield");
#endif
		while (atomic_exchange(lock, 1));
		atomic_store_explicit(lock, 0, memory_order_release);
	}
}

static void clocks(void)
{
	for (struct timespec now; !stop;)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

/* As a server does. */
static void calls(void)
{
	struct pollfd file = { open("/dev/zero", O_RDONLY), POLLIN, 0 };

	while (!stop && poll(&file, 1, 0) && read(file.fd, cells, 256))
		;
}

static void on_alarm(int signal) { stop = signal; }

int main(int argc, char **argv)
{
#define KIND(name) { #name, name }
	const struct { const char *name; void (*run)(void); } kinds[] = {
		KIND(count), KIND(search), KIND(chase), KIND(flagged), KIND(locks), KIND(clocks), KIND(calls),
	};

	cells = calloc(CELLS, sizeof(*cells));
	signal(SIGALRM, on_alarm);
	for (size_t i = 0; argc == 3 && i < sizeof(kinds) / sizeof(*kinds); i++)
		if (!strcmp(argv[1], kinds[i].name)) {
			alarm(atoi(argv[2]));
			kinds[i].run();
			return 0;
		}
	errx(2, "usage: busy count|search|chase|flagged|locks|clocks|calls SECONDS");
}
