// SPDX-License-Identifier: GPL-2.0
/* One package's uncore, with the files of intel_uncore_frequency. */
#include "lab.h"

#include <linux/cpu.h>
#include <linux/device.h>
#include <linux/kobject.h>

static unsigned int uncore_mhz[2];
module_param_array(uncore_mhz, uint, NULL, 0444);

/* 1 gives the layout of Granite Rapids: a die with the cores, and one for I/O that changes nothing. */
static bool uncore_domains;
module_param(uncore_domains, bool, 0444);

LAB_TUNABLE(refuse_uncore, 0);

enum die_index { COMPUTE, IO, DIES };

static struct die {
	struct kobject *folder;
	unsigned int min_khz, max_khz;
} dies[DIES];

static DEFINE_MUTEX(dies_lock);

unsigned int lab_uncore_least_khz(void)
{
	return uncore_mhz[0] * 1000;
}

/* Zero without an uncore. */
unsigned int lab_uncore_top_khz(void)
{
	return uncore_mhz[1] * 1000;
}

static struct die *die_of(struct kobject *folder)
{
	return &dies[folder == dies[IO].folder ? IO : COMPUTE];
}

/* A write to the package's folder reaches all its dies. */
static ssize_t store(struct kobject *folder, bool is_max, const char *text, size_t length)
{
	unsigned int khz, i;
	int err = kstrtouint(text, 10, &khz);

	khz = rounddown(khz, LAB_UNCORE_STEP_KHZ);
	mutex_lock(&dies_lock);
	for (i = 0; i < DIES && !err; i++) {
		struct die *die = &dies[i];

		if (folder != die->folder && (folder == dies[COMPUTE].folder || folder == dies[IO].folder))
			continue;
		if (refuse_uncore || khz < (is_max ? die->min_khz : lab_uncore_least_khz()) ||
		    khz > (is_max ? lab_uncore_top_khz() : die->max_khz))
			err = -EINVAL;
		else
			*(is_max ? &die->max_khz : &die->min_khz) = khz;
	}
	lab_request_uncore(dies[COMPUTE].max_khz);
	mutex_unlock(&dies_lock);
	return err ?: length;
}

#define SHOW(name, value)										\
	static ssize_t name##_show(struct kobject *folder, struct kobj_attribute *attribute, char *page)	\
	{												\
		return sysfs_emit(page, "%u\n", value);							\
	}
#define READ_ONLY(name, value) SHOW(name, value) static struct kobj_attribute name = __ATTR_RO(name)
#define ROOT_ONLY(name, value) SHOW(name, value) static struct kobj_attribute name = __ATTR_RO_MODE(name, 0400)
#define WRITABLE(name, field, is_max)									\
	SHOW(name, die_of(folder)->field)								\
	static ssize_t name##_store(struct kobject *folder, struct kobj_attribute *attribute,		\
				    const char *text, size_t length)					\
	{												\
		return store(folder, is_max, text, length);						\
	}												\
	static struct kobj_attribute name = __ATTR_RW(name)

READ_ONLY(initial_min_freq_khz, lab_uncore_least_khz());
READ_ONLY(initial_max_freq_khz, lab_uncore_top_khz());
READ_ONLY(current_freq_khz, die_of(folder) == &dies[IO] ? dies[IO].max_khz : lab_uncore_khz());
ROOT_ONLY(package_id, 0);
ROOT_ONLY(fabric_cluster_id, 0);
ROOT_ONLY(domain_id, die_of(folder) == &dies[IO] ? 3 : 0);
WRITABLE(min_freq_khz, min_khz, false);
WRITABLE(max_freq_khz, max_khz, true);

static const struct attribute *speeds[] = {
	&initial_min_freq_khz.attr, &initial_max_freq_khz.attr, &current_freq_khz.attr,
	&min_freq_khz.attr, &max_freq_khz.attr, NULL
};
static const struct attribute *places[] = { &package_id.attr, &fabric_cluster_id.attr, &domain_id.attr, NULL };

static struct kobject *add_folder(const char *name, struct kobject *parent, bool is_domain)
{
	struct kobject *folder = kobject_create_and_add(name, parent);

	if (!folder || sysfs_create_files(folder, speeds) || (is_domain && sysfs_create_files(folder, places)))
		return NULL;
	return folder;
}

int lab_uncore_start(void)
{
	struct kobject *root;

	if (!lab_uncore_top_khz())
		return 0;
	dies[COMPUTE] = dies[IO] = (struct die){ NULL, lab_uncore_least_khz(), lab_uncore_top_khz() };
	root = kobject_create_and_add("intel_uncore_frequency", get_cpu_device(0)->kobj.parent);
	if (!root || !add_folder("package_00_die_00", root, false))
		return -ENOMEM;
	if (!uncore_domains)
		return 0;
	dies[COMPUTE].folder = add_folder("uncore00", root, true);
	dies[IO].folder = add_folder("uncore01", root, true);
	return dies[COMPUTE].folder && dies[IO].folder ? 0 : -ENOMEM;
}
