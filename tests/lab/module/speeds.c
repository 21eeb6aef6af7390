// SPDX-License-Identifier: GPL-2.0
/* The kinds of core, and the speeds that each can run at. */
#include "lab.h"

#include <linux/cpu.h>
#include <linux/device.h>

#define MIN_MHZ 100
#define MAX_MHZ 6400
#define STEP_MHZ 100

static unsigned int mhz[LAB_MAX_LEVELS] = { 1100, 1400, 1700, 2000, 2200 };
static unsigned int mhz_count = 5;
module_param_array(mhz, uint, &mhz_count, 0444);

static unsigned int little_mhz[LAB_MAX_LEVELS] = { 600, 900, 1200, 1500 };
static unsigned int little_mhz_count = 4;
module_param_array(little_mhz, uint, &little_mhz_count, 0444);

static unsigned int little;
module_param(little, uint, 0444);

static unsigned int boost_mhz;
module_param(boost_mhz, uint, 0444);

unsigned int lab_khz[LAB_MAX_LEVELS];
unsigned int lab_levels;
unsigned long lab_offered[LAB_KINDS];
unsigned long lab_reachable[LAB_KINDS];
struct cpumask lab_cpus[LAB_KINDS];

enum lab_kind lab_kind_of(unsigned int cpu)
{
	return cpu + little < nr_cpu_ids ? LAB_BIG : LAB_LITTLE;
}

static bool valid(const unsigned int *list, unsigned int count)
{
	unsigned int i;

	for (i = 1; i < count; i++)
		if (list[i] <= list[i - 1])
			return false;
	return list[0] >= MIN_MHZ && list[count - 1] <= MAX_MHZ;
}

static bool offers(const unsigned int *list, unsigned int count, bool stepped, unsigned int speed)
{
	unsigned int i, top = list[count - 1];

	if (stepped)
		return speed == top || (speed >= list[0] && speed < top && !((speed - list[0]) % STEP_MHZ));
	for (i = 0; i < count; i++)
		if (list[i] == speed)
			return true;
	return false;
}

/* With `stepped`, only the ends of each list matter. Registers nothing. */
int lab_speeds_configure(bool stepped)
{
	const unsigned int boost[] = { mhz[mhz_count - 1], boost_mhz };
	unsigned int speed, cpu;

	if (!valid(mhz, mhz_count) || !valid(little_mhz, little_mhz_count))
		return lab_refuse("mhz and little_mhz must rise, and lie between 100 and 6400");
	if (boost_mhz && (boost_mhz <= boost[0] || boost_mhz > MAX_MHZ))
		return lab_refuse("boost_mhz must lie between the last of mhz and 6400");
	if (nr_cpu_ids > LAB_MAX_CPUS)
		return lab_refuse("there may be 64 CPUs");
	if (little >= nr_cpu_ids)
		return lab_refuse("little must leave a big CPU");
	for_each_possible_cpu(cpu)
		cpumask_set_cpu(cpu, &lab_cpus[lab_kind_of(cpu)]);

	for (speed = MIN_MHZ; speed <= MAX_MHZ; speed++) {
		bool on_big = offers(mhz, mhz_count, stepped, speed);
		bool on_little = little && offers(little_mhz, little_mhz_count, stepped, speed);
		bool boosted = boost_mhz && offers(boost, ARRAY_SIZE(boost), true, speed);

		if (!on_big && !on_little && !boosted)
			continue;
		if (lab_levels == LAB_MAX_LEVELS)
			return lab_refuse("there may be 64 speeds in all");
		__assign_bit(lab_levels, &lab_offered[LAB_BIG], on_big);
		__assign_bit(lab_levels, &lab_offered[LAB_LITTLE], on_little);
		__assign_bit(lab_levels, &lab_reachable[LAB_BIG], on_big || boosted);
		__assign_bit(lab_levels, &lab_reachable[LAB_LITTLE], on_little);
		lab_khz[lab_levels++] = speed * 1000;
	}
	return 0;
}

static ssize_t cpu_capacity_show(struct device *cpu, struct device_attribute *attr, char *text)
{
	u64 big = lab_khz[lab_top_level(LAB_BIG)] * (u64)LAB_LITTLE_CYCLES_PERCENT;
	u64 small = lab_khz[lab_top_level(LAB_LITTLE)] * 100ULL;

	return sysfs_emit(text, "%llu\n", 1024 * (lab_kind_of(cpu->id) == LAB_BIG ? big : small) / max(big, small));
}
static DEVICE_ATTR_RO(cpu_capacity);

int lab_speeds_start(void)
{
	unsigned int cpu;
	int err = 0;

	if (little)
		for_each_present_cpu(cpu)
			err = err ?: device_create_file(get_cpu_device(cpu), &dev_attr_cpu_capacity);
	return err;
}
