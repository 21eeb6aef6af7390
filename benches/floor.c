/*
 * The least that `seekerd --observe --interval 125` could cost: the same perf groups and wake-ups,
 * and a walk over the same samples, with no decision, tracking or log.
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define RING_BYTES (64 << 10)
#define QUANTUM_NS 25000000

static int open_event(struct perf_event_attr attr, uint32_t type, uint64_t config, int cpu, int leader)
{
	attr.size = sizeof(attr);
	attr.type = type;
	attr.config = config;
	return syscall(SYS_perf_event_open, &attr, -1, cpu, leader, 0);
}

static struct perf_event_mmap_page *open_ring(int cpu)
{
	struct perf_event_attr member = { 0 }, lead = {
		.sample_period = 12500000,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_READ,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	int leader = open_event(lead, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, cpu, -1);
	void *ring;

	if (leader < 0 || open_event(member, PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, cpu, leader) < 0) {
		lead.sample_period = 5000000;
		lead.exclude_idle = 1;
		leader = open_event(lead, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, cpu, -1);
	}
	if (leader < 0 || open_event(member, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, cpu, leader) < 0)
		err(1, "perf_event_open");
	ring = mmap(NULL, getpagesize() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, leader, 0);
	if (ring == MAP_FAILED)
		err(1, "mmap");
	return ring;
}

int main(void)
{
	int cpus = sysconf(_SC_NPROCESSORS_ONLN), timer = timerfd_create(CLOCK_MONOTONIC, 0);
	struct itimerspec pace = { { 0, QUANTUM_NS }, { 0, QUANTUM_NS } };
	struct perf_event_mmap_page *rings[cpus];
	volatile uint64_t sum = 0;
	uint64_t expiries;

	for (int cpu = 0; cpu < cpus; cpu++)
		rings[cpu] = open_ring(cpu);
	timerfd_settime(timer, 0, &pace, NULL);
	while (read(timer, &expiries, sizeof(expiries)) > 0) {
		for (int cpu = 0; cpu < cpus; cpu++) {
			const uint64_t *words = (void *)((char *)rings[cpu] + rings[cpu]->data_offset);
			uint64_t head = __atomic_load_n(&rings[cpu]->data_head, __ATOMIC_ACQUIRE);

			for (uint64_t at = rings[cpu]->data_tail; at < head; at += 8)
				sum += words[at % RING_BYTES / 8];
			__atomic_store_n(&rings[cpu]->data_tail, head, __ATOMIC_RELEASE);
		}
	}
	err(1, "timerfd");
}
