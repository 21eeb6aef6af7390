// SPDX-License-Identifier: GPL-2.0
/* A slow meter of the whole node, shown as acpi_power_meter shows one. */
#include "lab.h"

#include <linux/device.h>
#include <linux/hwmon.h>
#include <linux/workqueue.h>

/* Its readings are rounded to this. */
#define RESOLUTION_MW 100

static unsigned int meter_ms;
module_param(meter_ms, uint, 0444);

static unsigned int platform_mw;
module_param(platform_mw, uint, 0644);

static bool meter_stuck;
module_param(meter_stuck, bool, 0644);

static u64 shown_mw;

static void update(struct work_struct *work)
{
	static u64 last_ns, last_uj;
	u64 ns = ktime_get_ns(), uj = lab_energy_uj();

	if (last_ns && !meter_stuck)
		WRITE_ONCE(shown_mw, (uj - last_uj) * 1000000 / (ns - last_ns) + platform_mw);
	last_ns = ns;
	last_uj = uj;
	schedule_delayed_work(to_delayed_work(work), msecs_to_jiffies(meter_ms));
}

static DECLARE_DELAYED_WORK(updater, update);

static ssize_t power1_average_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%llu\n", rounddown(READ_ONCE(shown_mw) + RESOLUTION_MW / 2, RESOLUTION_MW) * 1000);
}
static DEVICE_ATTR_RO(power1_average);

static ssize_t power1_average_interval_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%u\n", meter_ms);
}
static DEVICE_ATTR_RO(power1_average_interval);

static struct attribute *meter_attrs[] = {
	&dev_attr_power1_average.attr,
	&dev_attr_power1_average_interval.attr,
	NULL,
};
ATTRIBUTE_GROUPS(meter);

int lab_meter_start(void)
{
	struct device *parent;

	if (!meter_ms)
		return 0;
	parent = root_device_register("lab_meter");
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	shown_mw = lab_static_mw + platform_mw;
	schedule_delayed_work(&updater, 0);
	return PTR_ERR_OR_ZERO(hwmon_device_register_with_groups(parent, "power_meter", NULL, meter_groups));
}
