// SPDX-License-Identifier: GPL-2.0
/* Tells the chip what each CPU runs. */
#include "lab.h"

#include <linux/cpuhotplug.h>
#include <linux/sched.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>

static unsigned int classify(const struct task_struct *task, const char *comm)
{
	unsigned int class;

	if (!task->pid)
		return LAB_IDLE;
	/* Keeps threads such as cpuhp/0 out of the workload classes. */
	if (task->flags & PF_KTHREAD)
		return LAB_OTHER;
	for (class = 0; class < LAB_OTHER; class++)
		if (str_has_prefix(comm, lab_class_name(class)))
			break;
	return class;
}

/* The daemon's threads, and the kernel workers that apply its writes. */
static bool is_overhead(const struct task_struct *task, const char *comm)
{
	return task->flags & PF_WQ_WORKER || str_has_prefix(comm, "seeker");
}

static void run(const struct task_struct *task, bool preempts)
{
	lab_run(smp_processor_id(), task, classify(task, task->comm), is_overhead(task, task->comm), preempts);
}

static void run_current(void *unused)
{
	run(current, false);
}

static void on_switch(void *unused, bool preempt, struct task_struct *prev,
		      struct task_struct *next, unsigned int prev_state)
{
	run(next, preempt || prev_state == TASK_RUNNING);
	if (next->pid)
		lab_pmu_wake();
}

static void on_rename(void *unused, struct task_struct *task, const char *comm)
{
	lab_rename(task_cpu(task), task, classify(task, comm), is_overhead(task, comm));
}

static void on_timer(void *unused, struct hrtimer *timer, ktime_t *now)
{
	lab_steal_note(timer, *now);
}

/* Tracepoints are silent on a dying CPU, so its last switch goes unseen. */
static int on_offline(unsigned int cpu)
{
	lab_run(cpu, NULL, LAB_IDLE, false, false);
	lab_settle_clock(cpu);
	return 0;
}

static const struct {
	const char *name;
	void *probe;
} probes[] = {
	{ "sched_switch", on_switch },
	{ "task_rename", on_rename },
	{ "hrtimer_expire_entry", on_timer },
};

static void attach(struct tracepoint *tp, void *data)
{
	int *missing = data, i;

	for (i = 0; i < ARRAY_SIZE(probes); i++)
		if (!strcmp(tp->name, probes[i].name))
			*missing -= !tracepoint_probe_register(tp, probes[i].probe, NULL);
}

int lab_tasks_start(void)
{
	int missing = ARRAY_SIZE(probes);

	for_each_kernel_tracepoint(attach, &missing);
	if (missing)
		return -ENOENT;
	on_each_cpu(run_current, NULL, true);
	return min(cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "lab:dead", NULL, on_offline), 0);
}
