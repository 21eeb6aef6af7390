// SPDX-License-Identifier: GPL-2.0
/* Tells the chip what each CPU runs. */
#include "lab.h"

#include <linux/cpuhotplug.h>
#include <linux/proc_fs.h>
#include <linux/sched.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>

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

static enum lab_role role_of(const struct task_struct *task, const char *comm)
{
	if (task->flags & PF_WQ_WORKER)
		return LAB_WORKER;
	return str_has_prefix(comm, "seeker") ? LAB_DAEMON : LAB_TASK;
}

static void run(const struct task_struct *task, bool preempts)
{
	lab_run(smp_processor_id(), task, classify(task, task->comm), role_of(task, task->comm), preempts);
	lab_set_asleep(smp_processor_id(), !task->pid);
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
	if (lab_is_waiting(next->comm))
		lab_let_spin();
}

static void on_rename(void *unused, struct task_struct *task, const char *comm)
{
	lab_rename(task_cpu(task), task, classify(task, comm), role_of(task, comm));
	if (task == current && lab_is_waiting(comm))
		lab_begin_wait();
}

/* /proc/lab_class renames its writer unannounced, as a real program changes its work unannounced. */
static ssize_t class_write(struct file *file, const char __user *text, size_t size, loff_t *pos)
{
	char comm[TASK_COMM_LEN] = {};

	if (size >= sizeof(comm) || copy_from_user(comm, text, size))
		return -EINVAL;
	task_lock(current);
	on_rename(NULL, current, comm);
	memcpy(current->comm, comm, sizeof(comm));
	task_unlock(current);
	return size;
}

static const struct proc_ops class_ops = { .proc_write = class_write };

static atomic64_t moves[LAB_CLASSES];

static void on_move(void *unused, struct task_struct *task, int to)
{
	if (to != task_cpu(task))
		atomic64_inc(&moves[classify(task, task->comm)]);
}

/* From one CPU to another, since the module was loaded. */
u64 lab_moves(enum lab_class class)
{
	return atomic64_read(&moves[class]);
}

/* Tracepoints are silent on a dying CPU, so its last switch goes unseen. */
static int on_offline(unsigned int cpu)
{
	lab_run(cpu, NULL, LAB_IDLE, LAB_TASK, false);
	lab_settle_clock(cpu);
	return 0;
}

static const struct {
	const char *name;
	void *probe;
} probes[] = {
	{ "sched_switch", on_switch },
	{ "task_rename", on_rename },
	{ "sched_migrate_task", on_move },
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
	if (!proc_create("lab_class", 0222, NULL, &class_ops))
		return -ENOMEM;
	on_each_cpu(run_current, NULL, true);
	return min(cpuhp_setup_state_nocalls(CPUHP_BP_PREPARE_DYN, "lab:dead", NULL, on_offline), 0);
}
