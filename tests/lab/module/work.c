// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps a task running while its CPU is halted.
 *
 * The counters come from the model, so a busy task need execute nothing. Virtual time leaps over
 * a halt, and every instruction that is executed has to be emulated.
 */
#include "lab.h"
#include "work.h"

#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/task_work.h>
#include <linux/uaccess.h>

#include <asm/irq_regs.h>

/* A waiting task spins for long enough to poll a few times, and then dozes. */
#define SPIN_NS (4 * NSEC_PER_USEC)
#define DOZE_NS NSEC_PER_MSEC
/* A task that begins to wait may open a barrier. For so long after, the waiting take turns to spin. */
#define OPENING_NS (200 * NSEC_PER_USEC)
#define OPENING_SPIN_NS (20 * NSEC_PER_USEC)
/* The time that a task takes to stop spinning. */
#define HANDOVER_NS (3 * NSEC_PER_USEC)

static char waiting[TASK_COMM_LEN] = "wait";
module_param_string(waiting, waiting, sizeof(waiting), 0644);

static DEFINE_PER_CPU(struct hrtimer, alarm);
static DEFINE_PER_CPU(struct hrtimer, spin_timer);
static DEFINE_PER_CPU(u64, spin_ns);
static u64 arrival_ns, turn_ends_ns;
static typeof(task_work_add) *before_user_mode;

static enum hrtimer_restart only_wake(struct hrtimer *timer)
{
	return HRTIMER_NORESTART;
}

/*
 * Halts until the next interrupt or the end of the work, and returns whether there was any left.
 * The kernel is not preemptible, so the task stays on its CPU.
 */
static bool work_on(struct lab_work *work)
{
	struct hrtimer *timer;
	s64 ns, rate;

	local_irq_disable();
	timer = this_cpu_ptr(&alarm);
	rate = lab_local_rate(LAB_INSTRUCTIONS);
	ns = work->until_ns - ktime_get_ns();
	if (work->instructions < rate * MSEC_PER_SEC)
		ns = min(ns, (work->instructions * NSEC_PER_MSEC + rate - 1) / rate);
	if (ns > 0 && !need_resched() && !signal_pending(current)) {
		work->instructions += lab_local_count(LAB_INSTRUCTIONS);
		/* The scheduler's tick ends a longer halt. */
		if (ns < 2 * TICK_NSEC)
			hrtimer_start(timer, ns, HRTIMER_MODE_REL_PINNED_HARD);
		asm volatile("sti; hlt; cli" ::: "memory");
		hrtimer_try_to_cancel(timer);
		work->instructions -= lab_local_count(LAB_INSTRUCTIONS);
	}
	local_irq_enable();
	return ns > 0;
}

static long work_ioctl(struct file *file, unsigned int command, unsigned long address)
{
	void __user *theirs = (void __user *)address;
	struct lab_work work;
	bool is_left;

	if (command != LAB_WORK || copy_from_user(&work, theirs, sizeof(work)))
		return -EINVAL;
	while ((is_left = work_on(&work)) && !signal_pending(current))
		cond_resched_tasks_rcu_qs();
	if (copy_to_user(theirs, &work, sizeof(work)))
		return -EFAULT;
	return is_left ? -ERESTARTSYS : 0;
}

static const struct proc_ops work_ops = { .proc_ioctl = work_ioctl };

/*
 * A real runtime waits in a loop of its own, which cannot call the above. So a task with `waiting`
 * in its name spins for a moment and then dozes, in turn. Samples show where the loop had got to.
 */
bool lab_is_waiting(const char *comm)
{
	return strnstr(comm, waiting, TASK_COMM_LEN);
}

static void spin_for(u64 ns)
{
	this_cpu_write(spin_ns, ns);
	WRITE_ONCE(turn_ends_ns, ktime_get_ns() + ns + HANDOVER_NS);
	hrtimer_start(this_cpu_ptr(&spin_timer), ns, HRTIMER_MODE_REL_PINNED_HARD);
}

static bool is_opening(void)
{
	return ktime_get_ns() - READ_ONCE(arrival_ns) < OPENING_NS;
}

void lab_let_spin(void)
{
	spin_for(is_opening() ? OPENING_SPIN_NS : SPIN_NS);
}

void lab_begin_wait(void)
{
	WRITE_ONCE(arrival_ns, ktime_get_ns());
	kick_all_cpus_sync();
	lab_let_spin();
}

static bool halt_until(u64 ns)
{
	return work_on(&(struct lab_work){ ns, LAB_ENDLESS }) && !need_resched() && !signal_pending(current);
}

static void doze(struct callback_head *head)
{
	u64 end = ktime_get_ns() + DOZE_NS;

	kfree(head);
	while (!is_opening() && halt_until(end))
		;
	/*
	 * All the CPUs share one stream of instructions, so of two that spin at once, one may get none.
	 * This task waits a little longer than any that is waiting for its turn already.
	 */
	halt_until(READ_ONCE(turn_ends_ns) + HANDOVER_NS);
	while (halt_until(READ_ONCE(turn_ends_ns)))
		;
	lab_let_spin();
}

/* The task had not got back to its loop: the other CPUs may have had all that time. */
static void spin_for_longer(struct callback_head *head)
{
	kfree(head);
	spin_for(min_t(u64, 2 * this_cpu_read(spin_ns), DOZE_NS));
}

/* The timer never restarts itself, since the kernel takes a run of late ones for a hang, and stalls them all. */
static enum hrtimer_restart end_spin(struct hrtimer *timer)
{
	struct pt_regs *regs = get_irq_regs();
	struct callback_head *head;

	if (!lab_is_waiting(current->comm) || !(head = kmalloc(sizeof(*head), GFP_ATOMIC)))
		return HRTIMER_NORESTART;
	init_task_work(head, regs && user_mode(regs) ? doze : spin_for_longer);
	if (before_user_mode(current, head, TWA_RESUME))
		kfree(head);
	return HRTIMER_NORESTART;
}

static void init_timer(struct hrtimer *timer, enum hrtimer_restart (*function)(struct hrtimer *))
{
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer->function = function;
}

int lab_work_start(void)
{
	unsigned int cpu;

	before_user_mode = lab_unexported("task_work_add");
	if (!before_user_mode)
		return -ENOENT;
	for_each_possible_cpu(cpu) {
		init_timer(per_cpu_ptr(&alarm, cpu), only_wake);
		init_timer(per_cpu_ptr(&spin_timer, cpu), end_spin);
	}
	return proc_create("lab_work", 0444, NULL, &work_ops) ? 0 : -ENOMEM;
}
