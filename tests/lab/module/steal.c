// SPDX-License-Identifier: GPL-2.0
/* The time that the host took from the guest, seen as timer interrupts that came late. */
#include "lab.h"

#include <linux/sched.h>

/* Emulation alone makes an interrupt up to about this late. */
#define USUAL_LATENESS_NS (2 * NSEC_PER_MSEC)

static DEFINE_PER_CPU(ktime_t, last_interrupt);
static atomic64_t stolen_ns;

void lab_steal_note(const struct hrtimer *timer, ktime_t now)
{
	s64 late;

	/* The tick and the PMU's timers are hard. A program's own may be set for a time already past. */
	if (!timer->is_hard || timer->base->clockid != CLOCK_MONOTONIC)
		return;
	late = now - max(hrtimer_get_expires(timer), __this_cpu_read(last_interrupt));
	__this_cpu_write(last_interrupt, now);
	if (late > USUAL_LATENESS_NS && !is_idle_task(current))
		atomic64_add(late, &stolen_ns);
}

/* Of busy CPUs, since the module was loaded. */
u64 lab_stolen_ns(void)
{
	return atomic64_read(&stolen_ns);
}
