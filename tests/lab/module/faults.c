// SPDX-License-Identifier: GPL-2.0
/* Trouble on demand: a thermal cap, and sysfs writes that fail. */
#include "lab.h"

#include <linux/cpufreq.h>
#include <linux/pm_qos.h>

static DEFINE_MUTEX(thermal_lock);
/* Both belong to the first CPU of each policy. */
static DEFINE_PER_CPU(struct cpufreq_policy *, policies);
static DEFINE_PER_CPU(struct freq_qos_request, caps);

static int thermal_mhz, thermal_cpu = -1;

static bool governs(const struct cpufreq_policy *policy, int cpu)
{
	return cpu >= 0 && cpu < nr_cpu_ids && cpumask_test_cpu(cpu, policy->related_cpus);
}

static void apply_caps(void)
{
	unsigned int cpu;

	mutex_lock(&thermal_lock);
	for_each_possible_cpu(cpu) {
		struct cpufreq_policy *policy = per_cpu(policies, cpu);
		bool hot = policy && thermal_mhz > 0 && (thermal_cpu < 0 || governs(policy, thermal_cpu));

		if (policy)
			freq_qos_update_request(per_cpu_ptr(&caps, cpu),
						hot ? thermal_mhz * 1000 : FREQ_QOS_MAX_DEFAULT_VALUE);
	}
	mutex_unlock(&thermal_lock);
}

static int set_thermal(const char *text, const struct kernel_param *param)
{
	int err = param_set_int(text, param);

	apply_caps();
	return err;
}

static const struct kernel_param_ops thermal_ops = { .set = set_thermal, .get = param_get_int };
module_param_cb(thermal_mhz, &thermal_ops, &thermal_mhz, 0644);
__MODULE_PARM_TYPE(thermal_mhz, "int");
module_param_cb(thermal_cpu, &thermal_ops, &thermal_cpu, 0644);
__MODULE_PARM_TYPE(thermal_cpu, "int");

static int refuse_speed = -1, refuse_governor = -1;
module_param(refuse_speed, int, 0644);
module_param(refuse_governor, int, 0644);

/* A driver cannot fail these writes, so the module stands in front of the core's handlers. */
#define REFUSABLE(file, which)								\
	static typeof(((struct freq_attr *)0)->store) real_##file;			\
	static ssize_t store_##file(struct cpufreq_policy *policy, const char *text, size_t size) \
	{										\
		return governs(policy, READ_ONCE(which)) ? -EINVAL : real_##file(policy, text, size); \
	}
REFUSABLE(scaling_setspeed, refuse_speed)
REFUSABLE(scaling_max_freq, refuse_speed)
REFUSABLE(scaling_min_freq, refuse_speed)
REFUSABLE(scaling_governor, refuse_governor)

#define INTERCEPT(handlers, file)							\
	do {										\
		if (!real_##file && !strcmp((handlers)->attr.name, #file))		\
			real_##file = xchg(&(handlers)->store, store_##file);		\
	} while (0)

static void intercept_writes(const struct cpufreq_policy *policy)
{
	struct attribute **attr;

	for (attr = policy->kobj.ktype->default_groups[0]->attrs; *attr; attr++) {
		struct freq_attr *handlers = container_of(*attr, struct freq_attr, attr);

		INTERCEPT(handlers, scaling_setspeed);
		INTERCEPT(handlers, scaling_max_freq);
		INTERCEPT(handlers, scaling_min_freq);
		INTERCEPT(handlers, scaling_governor);
	}
}

void lab_faults_attach(struct cpufreq_policy *policy)
{
	unsigned int first = cpumask_first(policy->related_cpus);

	if (per_cpu(policies, first))
		return;
	intercept_writes(policy);
	WARN_ON(freq_qos_add_request(&policy->constraints, per_cpu_ptr(&caps, first),
				     FREQ_QOS_MAX, FREQ_QOS_MAX_DEFAULT_VALUE) < 0);
	per_cpu(policies, first) = policy;
	apply_caps();
}
