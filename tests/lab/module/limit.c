// SPDX-License-Identifier: GPL-2.0
/* A limit on the package's mean power, as RAPL's long-term limit is. Bursts may pass it. */
#include "lab.h"

#define PERIOD_MS 10
#define WINDOW_MS 1000
/* The watts by which the power may pass the limit, for each watt that its mean is under it. */
#define GAIN 20

/* The firmware's, which powercap does not show. */
LAB_TUNABLE(limit_mw, 0);

/* What was written to powercap. It binds the real chip alone. */
static unsigned int asked_mw;

unsigned int lab_limit_mw(void)
{
	return limit_mw ?: UINT_MAX;
}

unsigned int lab_asked_limit_mw(void)
{
	return asked_mw ?: UINT_MAX;
}

void lab_ask_limit_mw(unsigned int mw)
{
	WRITE_ONCE(asked_mw, mw);
	lab_replay();
}

/* Zero without a limit. */
u64 lab_limit_period_ns(void)
{
	return limit_mw || asked_mw ? PERIOD_MS * NSEC_PER_MSEC : 0;
}

/* Moves the cap by one level. It runs once a period; `used_pj` is all that the busy CPUs have used. */
void lab_limit_regulate(struct lab_limiter *limiter, const struct lab_duty *duties, u64 used_pj,
			unsigned int mw)
{
	s64 uw = lab_static_mw * 1000LL + (s64)(used_pj - limiter->used_pj) / (PERIOD_MS * 1000);
	s64 limit_uw = mw * 1000LL;
	unsigned int cpu, fastest = 1;

	limiter->used_pj = used_pj;
	limiter->mean_uw += (uw - limiter->mean_uw) * PERIOD_MS / WINDOW_MS;
	for_each_possible_cpu(cpu)
		if (duties[cpu].class != LAB_IDLE)
			fastest = max(fastest, duties[cpu].level);
	if (uw > limit_uw + GAIN * (limit_uw - limiter->mean_uw))
		limiter->cap = min(fastest, max(limiter->cap, 1U)) - 1;
	else if (limiter->cap + 1 < lab_levels)
		limiter->cap++;
}
