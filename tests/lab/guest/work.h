/* SPDX-License-Identifier: GPL-2.0 */
/* Work that costs the host next to nothing, for the guest's programs. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <time.h>

#include "../module/work.h"

static inline int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Runs until that moment, or for so many instructions. Returns those that are left. */
static inline int64_t work(int64_t until_ns, int64_t instructions)
{
	static __thread int file = -1;
	struct lab_work work = { until_ns, instructions };

	if (file < 0 && (file = open("/proc/lab_work", O_RDONLY)) < 0)
		err(1, "/proc/lab_work");
	while (ioctl(file, LAB_WORK, &work))
		if (errno != EINTR)
			err(1, "working");
	return work.instructions;
}
