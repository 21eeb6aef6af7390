// SPDX-License-Identifier: GPL-2.0
/* Where the chip would settle if one class were held under a ceiling for good. */
#include "lab.h"

/* Returns the package's milliwatts under that cap of the power limit, and fills in `steady`. */
static u64 settle(struct lab_duty *duties, unsigned int cpu, unsigned int ceiling, unsigned int cap,
		  struct lab_steady *steady)
{
	u64 rate[LAB_COUNTERS], mw = lab_static_mw - lab_uncore_spared_mw(duties[cpu].uncore_khz);
	unsigned int other;

	for_each_possible_cpu(other) {
		enum lab_kind kind = lab_kind_of(other);
		bool held = duties[other].class == duties[cpu].class && ceiling < lab_top_level(kind);

		duties[other].level = lab_level_within(kind, held ? min(ceiling, cap) : cap);
		duties[other].memory_level = duties[other].level;
	}
	for_each_possible_cpu(other) {
		lab_rates(duties, other, rate);
		mw += rate[LAB_DYNAMIC_UJ];
		if (other == cpu)
			*steady = (struct lab_steady){ rate[LAB_INSTRUCTIONS], rate[LAB_DYNAMIC_UJ] };
	}
	return mw;
}

/* `duties` gives each CPU's class, and the uncore's speed. The class of `cpu` is held, as if it had its clocks to itself. */
struct lab_steady lab_steady_state(struct lab_duty *duties, unsigned int cpu, unsigned int ceiling)
{
	u64 limit = lab_limit_mw(), over_mw = 0, mw;
	struct lab_steady over = {}, under = {};
	unsigned int cap = lab_levels - 1;

	while ((mw = settle(duties, cpu, ceiling, cap, &under)) > limit && cap--) {
		over = under;
		over_mw = mw;
	}
	if (!over_mw || mw > limit)
		return under;
	/* The regulator alternates between the two caps, so that the mean power is the limit. */
	under.instructions_per_ms += (over.instructions_per_ms - under.instructions_per_ms) * (limit - mw) / (over_mw - mw);
	under.mw += (over.mw - under.mw) * (limit - mw) / (over_mw - mw);
	return under;
}
