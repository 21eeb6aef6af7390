// SPDX-License-Identifier: GPL-2.0
/*
 * The virtual processor's state. Counters grow at constant rates between events: a switch of task,
 * a request that arrives, a step of a ramp or of the power limit. No timer drives these. Whoever
 * looks at the chip first plays the events that have come due, each at its own time.
 *
 * A second chip, the base, runs the same tasks on the same CPUs with no ceilings and no daemon.
 */
#include "lab.h"

#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/smp.h>
#include <linux/timekeeping.h>

#define NEVER U64_MAX
#define PACE_BITS 20
#define DELAY_SLOTS 128

LAB_TUNABLE(lag_us, 0);
LAB_TUNABLE(ramp_us, 0);
LAB_TUNABLE(memory_lag_us, 0);
LAB_TUNABLE(energy_step_us, 0);
LAB_TUNABLE(uncore_climb_us, 10000);

/* Levels on their way, oldest first. */
struct delay_line {
	unsigned int first, count;
	struct delayed {
		u64 due_ns;
		unsigned int level;
	} slots[DELAY_SLOTS];
};

static struct core {
	const void *task;
	enum lab_role role;
	unsigned int displaced; /* the class that waits for the daemon or a worker */
	unsigned int requested, target;
	struct delay_line to_clock, to_memory;
	u64 ramp_due_ns;
	u64 updated_ns;
	u64 rate[LAB_COUNTERS];
	u64 base_mw;
	u64 pace; /* its rate of instructions over the base's, in fixed point */
	u64 count[LAB_COUNTERS];
	u64 count_at_switch[LAB_COUNTERS];
	u64 millionths[LAB_COUNTERS];
	struct lab_tally tally;
} *cores;

static struct chip {
	struct lab_duty duties[LAB_MAX_CPUS];
	struct lab_limiter limiter;
	u64 used_pj;
} real, base;

static struct {
	unsigned int khz, target_khz;
	u64 due_ns, updated_ns;
} uncore = { .due_ns = NEVER };

static DEFINE_RAW_SPINLOCK(chip_lock);
static u64 started_ns, mark_due_ns = NEVER, event_due_ns = NEVER, limit_due_ns = NEVER;

static struct delayed *slot(struct delay_line *line, unsigned int index)
{
	return &line->slots[(line->first + index) % DELAY_SLOTS];
}

/* A full line drops its newest level for this one. */
static void send(struct delay_line *line, u64 due_ns, unsigned int level)
{
	line->count += line->count < DELAY_SLOTS;
	*slot(line, line->count - 1) = (struct delayed){ due_ns, level };
}

/* Sets `level` to the last that has arrived, and returns when the next will. */
static u64 receive(struct delay_line *line, u64 now, unsigned int *level)
{
	for (; line->count; line->first++, line->count--) {
		if (slot(line, 0)->due_ns > now)
			return slot(line, 0)->due_ns;
		*level = slot(line, 0)->level;
	}
	return NEVER;
}

static void advance(unsigned int cpu, u64 now)
{
	const struct lab_duty *duty = &real.duties[cpu];
	struct core *core = &cores[cpu];
	s64 ns = now - core->updated_ns;
	unsigned int i;
	u64 base_ns;

	if (ns <= 0)
		return;
	core->updated_ns = now;
	if (duty->class == LAB_IDLE)
		return;

	core->tally.role_ns[core->role] += ns;
	real.used_pj += ns * core->rate[LAB_DYNAMIC_UJ];
	base.used_pj += ns * core->base_mw;
	base_ns = ns * core->pace >> PACE_BITS;
	core->tally.run_ns[duty->class][duty->level] += ns;
	core->tally.base_ns[duty->class] += base_ns;
	core->tally.base_pj[duty->class] += base_ns * core->base_mw;
	if (core->displaced != LAB_IDLE)
		core->tally.displaced_ns[core->displaced] += ns;
	for (i = 0; i < LAB_COUNTERS; i++) {
		u64 sum = core->millionths[i] + ns * core->rate[i];
		u64 whole = sum / NSEC_PER_MSEC;

		core->millionths[i] = sum % NSEC_PER_MSEC;
		core->count[i] += whole;
		core->tally.count[duty->class][i] += whole;
	}
}

static void advance_all(u64 now)
{
	s64 ns = now - uncore.updated_ns;
	unsigned int cpu;

	for (cpu = 0; cpu < nr_cpu_ids; cpu++)
		advance(cpu, now);
	if (ns > 0) {
		/* This may take the sum below zero. It is only ever added to the idle package's energy. */
		real.used_pj -= ns * lab_uncore_spared_mw(uncore.khz);
		uncore.updated_ns = now;
	}
}

static u64 energy_uj(u64 now)
{
	advance_all(now);
	return ((now - started_ns) * lab_static_mw + real.used_pj) / 1000000;
}

static void update_rates(unsigned int cpu)
{
	struct core *core = &cores[cpu];
	u64 rate[LAB_COUNTERS];

	lab_rates(real.duties, cpu, core->rate);
	lab_rates(base.duties, cpu, rate);
	core->base_mw = rate[LAB_DYNAMIC_UJ];
	core->pace = core->role != LAB_TASK || !rate[LAB_INSTRUCTIONS] ? 0 :
		     (core->rate[LAB_INSTRUCTIONS] << PACE_BITS) / rate[LAB_INSTRUCTIONS];
}

static void set_level(unsigned int cpu, unsigned int level, u64 now)
{
	real.duties[cpu].level = level;
	cores[cpu].tally.transitions++;
	send(&cores[cpu].to_memory, now + memory_lag_us * NSEC_PER_USEC, level);
}

/* Moves a clock towards `wanted`, a level at a time. Returns when it next moves. */
static u64 ramp(unsigned int cpu, unsigned int wanted, u64 now)
{
	unsigned long *levels = &lab_reachable[lab_kind_of(cpu)];
	u64 range_khz = lab_khz[__fls(*levels)] - lab_khz[__ffs(*levels)];
	struct core *core = &cores[cpu];
	unsigned int level;

	while ((level = real.duties[cpu].level) != wanted) {
		unsigned int next = wanted > level ? find_next_bit(levels, LAB_MAX_LEVELS, level + 1) :
						     find_last_bit(levels, level);
		u64 step_khz = abs((int)lab_khz[next] - (int)lab_khz[level]);

		if (core->ramp_due_ns == NEVER)
			core->ramp_due_ns = now + ramp_us * NSEC_PER_USEC * step_khz / range_khz;
		if (core->ramp_due_ns > now)
			return core->ramp_due_ns;
		core->ramp_due_ns = NEVER;
		set_level(cpu, ramp_us ? next : wanted, now);
	}
	return core->ramp_due_ns = NEVER;
}

static void regulate(struct chip *chip, bool due)
{
	if (!lab_limit_period_ns())
		chip->limiter = (struct lab_limiter){ chip->used_pj, lab_static_mw * 1000LL, lab_levels - 1 };
	else if (due)
		lab_limit_regulate(&chip->limiter, chip->duties, chip->used_pj,
				   min(lab_limit_mw(), chip == &real ? lab_asked_limit_mw() : UINT_MAX));
}

/* Plays all that is due at `now`. */
static void play(u64 now)
{
	bool limit_due = now >= limit_due_ns;
	unsigned int cpu;

	advance_all(now);
	regulate(&real, limit_due);
	regulate(&base, limit_due);
	if (limit_due || limit_due_ns == NEVER)
		limit_due_ns = lab_limit_period_ns() ? now + lab_limit_period_ns() : NEVER;
	if (now >= uncore.due_ns) {
		uncore.khz = uncore.target_khz;
		uncore.due_ns = NEVER;
	}
	event_due_ns = min(limit_due_ns, uncore.due_ns);
	for (cpu = 0; cpu < nr_cpu_ids; cpu++) {
		enum lab_kind kind = lab_kind_of(cpu);
		struct core *core = &cores[cpu];
		u64 arrival = receive(&core->to_clock, now, &core->target);
		u64 step = ramp(cpu, lab_level_within(kind, min(core->target, real.limiter.cap)), now);
		u64 memory = receive(&core->to_memory, now, &real.duties[cpu].memory_level);

		event_due_ns = min(min(event_due_ns, arrival), min(step, memory));
		real.duties[cpu].uncore_khz = uncore.khz;
		base.duties[cpu].level = lab_level_within(kind, base.limiter.cap);
		base.duties[cpu].memory_level = base.duties[cpu].level;
	}
	for (cpu = 0; cpu < nr_cpu_ids; cpu++)
		update_rates(cpu);
}

/* Locks the chip, plays what is due, and returns the time. */
static u64 enter(unsigned long *flags)
{
	u64 now;

	/* A queue of waiters would stall behind any whose virtual CPU the host has stopped. */
	while (!raw_spin_trylock_irqsave(&chip_lock, *flags))
		cpu_relax();
	now = ktime_get_mono_fast_ns();
	while (min(event_due_ns, mark_due_ns) <= now) {
		if (event_due_ns <= mark_due_ns) {
			play(event_due_ns);
		} else {
			lab_seconds_mark(energy_uj(mark_due_ns));
			mark_due_ns += LAB_MARK_NS;
		}
	}
	return now;
}

static void leave(unsigned long flags)
{
	raw_spin_unlock_irqrestore(&chip_lock, flags);
}

/* `level` is one of those on offer. The last of them lets the clock boost. */
void lab_request_level(unsigned int cpu, unsigned int level)
{
	enum lab_kind kind = lab_kind_of(cpu);
	struct core *core = &cores[cpu];
	unsigned long flags;
	u64 now = enter(&flags);

	if (level == lab_top_level(kind))
		level = lab_fastest_level(kind);
	if (level != core->requested) {
		core->requested = level;
		send(&core->to_clock, now + lag_us * NSEC_PER_USEC, level);
		play(now);
	}
	leave(flags);
}

/* A lower ceiling binds at once. After a higher one the firmware takes a while to climb. */
void lab_request_uncore(unsigned int khz)
{
	unsigned long flags;
	u64 now = enter(&flags);

	if (khz != uncore.target_khz) {
		uncore.target_khz = khz;
		uncore.due_ns = now + (khz > uncore.khz ? uncore_climb_us * NSEC_PER_USEC : 0);
		play(now);
	}
	leave(flags);
}

unsigned int lab_uncore_khz(void)
{
	unsigned long flags;
	unsigned int khz;

	enter(&flags);
	khz = uncore.khz;
	leave(flags);
	return khz;
}

/* Follows a change of some setting. */
void lab_replay(void)
{
	unsigned long flags;

	play(enter(&flags));
	leave(flags);
}

static void set_class(unsigned int cpu, unsigned int class, enum lab_role role, u64 now)
{
	bool all = lab_cpus_interact();
	unsigned int other, first = all ? 0 : cpu, end = all ? nr_cpu_ids : cpu + 1;
	struct core *core = &cores[cpu];

	for (other = first; other < end; other++)
		advance(other, now);
	core->role = role;
	if (role == LAB_TASK)
		core->displaced = LAB_IDLE;
	real.duties[cpu].class = class;
	base.duties[cpu].class = role == LAB_TASK ? class : core->displaced;
	for (other = first; other < end; other++)
		update_rates(other);
}

/* `task` is only ever compared. If it `preempts`, the last task would have run on. */
void lab_run(unsigned int cpu, const void *task, unsigned int class, enum lab_role role, bool preempts)
{
	struct core *core = &cores[cpu];
	unsigned long flags;
	u64 now = enter(&flags);

	advance(cpu, now);
	memcpy(core->count_at_switch, core->count, sizeof(core->count));
	core->task = task;
	if (preempts && core->role == LAB_TASK)
		core->displaced = real.duties[cpu].class;
	set_class(cpu, class, role, now);
	leave(flags);
}

void lab_rename(unsigned int cpu, const void *task, unsigned int class, enum lab_role role)
{
	unsigned long flags;
	u64 now = enter(&flags);

	if (cores[cpu].task == task)
		set_class(cpu, class, role, now);
	leave(flags);
}

u64 lab_local_count(enum lab_counter counter)
{
	unsigned long flags;
	u64 now = enter(&flags), count;
	unsigned int cpu = smp_processor_id();

	advance(cpu, now);
	/*
	 * Perf reads the outgoing task's events after sched_switch has fired.
	 * They must not include time that belongs to the incoming task.
	 */
	count = (cores[cpu].task == current ? cores[cpu].count : cores[cpu].count_at_switch)[counter];
	leave(flags);
	return count;
}

/* Events per millisecond on this CPU at the moment. */
u64 lab_local_rate(enum lab_counter counter)
{
	return READ_ONCE(cores[smp_processor_id()].rate[counter]);
}

u64 lab_energy_uj(void)
{
	unsigned long flags;
	u64 uj = energy_uj(enter(&flags));

	leave(flags);
	return uj;
}

/* What the energy counters show: the energy at their last step, reckoned back at the present power. */
u64 lab_metered_uj(void)
{
	static u64 stepped_ns, shown_uj;
	unsigned long flags;
	u64 now = enter(&flags), uj = energy_uj(now), mw = lab_static_mw - lab_uncore_spared_mw(uncore.khz);
	u64 age_ns = now % (energy_step_us * NSEC_PER_USEC ?: 1);
	unsigned int cpu;

	if (now - age_ns != stepped_ns) {
		for (cpu = 0; cpu < nr_cpu_ids; cpu++)
			mw += cores[cpu].rate[LAB_DYNAMIC_UJ];
		stepped_ns = now - age_ns;
		shown_uj = max(shown_uj, uj - min(uj, age_ns * mw / 1000000));
	}
	uj = shown_uj;
	leave(flags);
	return uj;
}

struct lab_seconds lab_read_seconds(bool reset)
{
	struct lab_seconds seconds;
	unsigned long flags;

	enter(&flags);
	seconds = lab_seconds_take(reset);
	leave(flags);
	return seconds;
}

/* Copies the CPU's tally and returns its present level. */
unsigned int lab_read_tally(unsigned int cpu, struct lab_tally *tally)
{
	unsigned long flags;
	unsigned int level;

	advance(cpu, enter(&flags));
	level = real.duties[cpu].level;
	*tally = cores[cpu].tally;
	leave(flags);
	return level;
}

void lab_reset_tally(unsigned int cpu)
{
	unsigned long flags;

	advance(cpu, enter(&flags));
	memset(&cores[cpu].tally, 0, sizeof(cores[cpu].tally));
	leave(flags);
}

static int set_tunable(const char *text, const struct kernel_param *param)
{
	unsigned long flags;
	u64 now = enter(&flags);
	int err = param_set_uint(text, param);

	/* Those given at loading come before the chip. */
	if (cores)
		play(now);
	leave(flags);
	return err;
}

const struct kernel_param_ops lab_tunable_ops = { .set = set_tunable, .get = param_get_uint };

int lab_chip_start(void)
{
	unsigned int cpu;

	cores = kcalloc(nr_cpu_ids, sizeof(*cores), GFP_KERNEL);
	if (!cores)
		return -ENOMEM;
	for (cpu = 0; cpu < nr_cpu_ids; cpu++) {
		unsigned int level = lab_fastest_level(lab_kind_of(cpu));

		real.duties[cpu] = base.duties[cpu] = (struct lab_duty){ LAB_IDLE, level, level };
		cores[cpu].requested = cores[cpu].target = level;
		cores[cpu].displaced = LAB_IDLE;
		cores[cpu].ramp_due_ns = NEVER;
	}
	real.limiter = base.limiter = (struct lab_limiter){ 0, lab_static_mw * 1000LL, lab_levels - 1 };
	started_ns = mark_due_ns = ktime_get_mono_fast_ns();
	uncore.khz = uncore.target_khz = lab_uncore_top_khz();
	play(started_ns);
	return 0;
}
