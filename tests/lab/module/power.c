// SPDX-License-Identifier: GPL-2.0
/* The package's energy as the perf event power/energy-pkg/. */
#include "lab.h"

#include <linux/perf_event.h>

#define ENERGY_PKG 2

/* In units of 2^-32 J. */
static u64 energy_now(void)
{
	u64 uj = lab_metered_uj();

	return (uj / 1000000 << 32) + (uj % 1000000 << 32) / 1000000;
}

static void event_read(struct perf_event *event)
{
	u64 now = energy_now();

	if (!event->hw.state)
		local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static void event_start(struct perf_event *event, int flags)
{
	local64_set(&event->hw.prev_count, energy_now());
	event->hw.state = 0;
}

static void event_stop(struct perf_event *event, int flags)
{
	event_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int event_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		event_start(event, 0);
	return 0;
}

static int event_init(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	if (event->attr.config != ENERGY_PKG || event->cpu < 0 || is_sampling_event(event))
		return -EINVAL;
	return 0;
}

PMU_EVENT_ATTR_STRING(energy-pkg, pkg, "event=0x02");
PMU_EVENT_ATTR_STRING(energy-pkg.unit, pkg_unit, "Joules");
PMU_EVENT_ATTR_STRING(energy-pkg.scale, pkg_scale, "2.3283064365386962890625e-10");
PMU_EVENT_ATTR_STRING(event, format, "config:0-7");
PMU_EVENT_ATTR_STRING(cpumask, first_cpu, "0");

static struct attribute *events[] = { &pkg.attr.attr, &pkg_unit.attr.attr, &pkg_scale.attr.attr, NULL };
static struct attribute *formats[] = { &format.attr.attr, NULL };
static struct attribute *masks[] = { &first_cpu.attr.attr, NULL };

static const struct attribute_group *groups[] = {
	&(const struct attribute_group){ .name = "events", .attrs = events },
	&(const struct attribute_group){ .name = "format", .attrs = formats },
	&(const struct attribute_group){ .attrs = masks },
	NULL,
};

static struct pmu power_pmu = {
	.module = THIS_MODULE,
	.task_ctx_nr = perf_invalid_context,
	.capabilities = PERF_PMU_CAP_NO_EXCLUDE,
	.attr_groups = groups,
	.event_init = event_init,
	.add = event_add,
	.del = event_stop,
	.start = event_start,
	.stop = event_stop,
	.read = event_read,
};

int lab_power_pmu_start(void)
{
	return perf_pmu_register(&power_pmu, "power", -1);
}
