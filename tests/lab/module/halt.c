// SPDX-License-Identifier: GPL-2.0
/*
 * /proc/lab_halt: a read halts the CPU until its next interrupt, with the reader still running.
 *
 * The counters come from the model, so a busy task need execute nothing. One that halts leaves
 * the host's cores to the guest's other CPUs, whose timing it would otherwise disturb.
 */
#include "lab.h"

#include <linux/proc_fs.h>
#include <linux/sched/signal.h>

static ssize_t halt_read(struct file *file, char __user *text, size_t size, loff_t *pos)
{
	local_irq_disable();
	if (!need_resched() && !signal_pending(current))
		asm volatile("sti; hlt" ::: "memory");
	local_irq_enable();
	return 0;
}

static const struct proc_ops halt_ops = { .proc_read = halt_read };

int lab_halt_start(void)
{
	return proc_create("lab_halt", 0444, NULL, &halt_ops) ? 0 : -ENOMEM;
}
