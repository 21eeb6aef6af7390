// SPDX-License-Identifier: GPL-2.0
/* The package's mean power over each second, as a power cap is judged. The chip's lock covers this. */
#include "lab.h"

#define MARKS (NSEC_PER_SEC / LAB_MARK_NS)

static u64 marks_uj[MARKS], marked;
static struct lab_seconds extremes;

/* Takes in the energy so far. It is called every LAB_MARK_NS. */
void lab_seconds_mark(u64 uj)
{
	u64 *oldest = &marks_uj[marked % MARKS], mw = (uj - *oldest) / 1000;

	if (marked >= MARKS) {
		extremes.lowest_mw = marked == MARKS ? mw : min(extremes.lowest_mw, mw);
		extremes.highest_mw = max(extremes.highest_mw, mw);
	}
	*oldest = uj;
	marked++;
}

struct lab_seconds lab_seconds_take(bool reset)
{
	if (reset) {
		extremes = (struct lab_seconds){};
		marked = 0;
	}
	return extremes;
}
