/* SPDX-License-Identifier: GPL-2.0 */
/* The call on /proc/lab_work, which the module and the guest's programs share. */
#ifndef LAB_WORK_H
#define LAB_WORK_H

#include <linux/ioctl.h>
#include <linux/types.h>

/* The work ends with whichever comes first. The call writes back the instructions that are left. */
struct lab_work {
	__s64 until_ns; /* by CLOCK_MONOTONIC */
	__s64 instructions;
};

#define LAB_ENDLESS (1LL << 62)
#define LAB_WORK _IOWR('L', 0, struct lab_work)

#endif
