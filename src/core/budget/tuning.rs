//! Every tuned number of the budget policy. A plain `f64` is a fraction or a count, as it says.

use crate::{Seconds, Watts};

pub struct Tuning {
    // Probes.
    /// The length of a probe's reading, and of the slow readings beside it: a few samples. Equal
    /// lengths make the errors of comparing them symmetric.
    pub window: Seconds,
    /// Less clean running than this is under one sample, and gives no rate.
    pub shortest_window: Seconds,
    /// A tick this early is on time, since the wall clock is slewed against the timer.
    pub earliness: Seconds,
    /// How long a probe waits for a task's turn on a shared CPU: a few time slices.
    pub longest_probe: Seconds,
    /// A clock that is still settling is next read after this share of the wait so far.
    pub late_window: f64,
    /// The share of the way to full speed that a probe must come. Some governors climb by steps.
    pub least_lift: f64,
    /// The most that a gain is scaled up to another speed, since its noise is scaled too.
    pub most_extrapolation: f64,

    // Measuring a span.
    /// Two rates or speeds this close are the same, however quiet the counters seem.
    pub least_tolerance: f64,
    /// A difference of more than this many times the usual noise is no accident.
    pub tolerance_noises: f64,
    /// How far noise may carry a gain beyond what a change of clock could cause.
    pub gain_leeway: f64,
    /// How far SMT may carry it, as a share of the clock's gain. At full speed a memory-bound
    /// sibling is stalled for more of its time, and so competes less.
    pub sibling_gain: f64,
    /// With fewer windows than this, a span seldom goes both up and down.
    pub least_noise_windows: u32,
    /// The most that one span adds to the noise, so that a pause in a program is not taken for it.
    pub most_noise: f64,
    /// The readings that an estimate of noise covers: enough to know it to a fifth.
    pub noise_spans: f64,
    /// The spans that a task's usual gain covers.
    pub usual_spans: f64,
    /// The most spans in a row for which that may stand in. Three come by chance once in hundreds.
    pub most_spoilt: u32,
    /// The share of ends that must be believable for the rest to count as outliers.
    pub least_believed: f64,
    /// The believable ends that a new task is credited with, so that early bad luck does not decide
    /// that.
    pub assumed_ends: f64,
    /// A median of noise, until it is known.
    pub first_median: f64,
    /// Its least value, so that it can soon grow again.
    pub least_median: f64,

    // The account.
    /// The part of the promise's 0.5 % of base time that is left to noise. The rest is for long
    /// tails.
    pub measuring_error: f64,
    /// The standard errors that must fit in that or be held back. Neighbouring spans share a probe,
    /// so it is worth 3.5.
    pub margin_errors: f64,
    /// The most slack that can be saved, in shortest phases: twice the worst case of a slow cycle.
    pub savings_phases: f64,

    // Calibration.
    /// The most noise in a measured speed. Beyond that, neighbouring steps could not be told apart.
    pub most_jitter: f64,
    /// A lag this short falls in the sample that the machine drops at each change anyway.
    pub harmless_lag: Seconds,
    /// How long past twice its usual lag a clock may take: two ticks of the slowest scheduler.
    pub patience: Seconds,
    /// That doubles after so many failed lifts in a row. Where one in five fails, chance gives
    /// such a run once in 600 lifts.
    pub doubtful_failures: u32,
    /// How long work takes to settle, over the time that seeker takes from it in a cycle.
    pub disturbance: f64,
    /// The lifts that the mean lag and the share of failures cover.
    pub lift_memory: f64,
    /// The lifted time over which full speed is averaged.
    pub top_memory: Seconds,
    /// A rise in full speed by this factor is more than turbo varies by, and must be seen twice.
    pub top_leap: f64,
    /// The lifted readings at the old speed that undo it. One or two may be part of a ramp.
    pub top_refutations: u8,
    /// A load above which the kernel's governors ask for full speed.
    pub busy_clock: f64,
    /// A clock that ignores a lift for longer than this cannot be governed.
    pub longest_stuck: Seconds,
    /// From this share of the hardware's power limit, the limit may be what holds a clock back.
    /// Its regulator moves by whole steps of speed, which are a few per cent of the power.
    pub at_power_limit: f64,
    /// After this long, a stuck clock is at its new full speed. Firmware may refuse requests for 60
    /// s.
    pub longest_doubt: Seconds,
    /// The stride doubles when probes would take more of the time than this, which halves their
    /// share.
    pub most_probe_share: f64,
    /// The most of a task's budget that seeker's own CPU time may take.
    pub own_share_of_budget: f64,
    /// The most CPU time that seeker may take, over that of the work, even on an idle CPU. That
    /// is about 2 % of the energy.
    pub own_share_of_work: f64,
    /// The share of its speed that a thread loses while seeker runs on its sibling. Two busy threads
    /// do about 1.3 times the work of one.
    pub sibling_loss: f64,
    /// The cycles over which its own cost is averaged.
    pub cost_cycles: f64,
    /// The room that a shorter stride must leave before it is taken.
    pub stride_hysteresis: f64,
    /// In beats: 5.5 s. Few programs' phases are longer.
    pub longest_stride: u32,
    /// The least time for which the clocks are left alone after a fault.
    pub stand_down: Seconds,
    /// The most, so that a mended machine is governed again within the hour.
    pub longest_stand_down: Seconds,
    /// How many times as long as a clock was stuck they are left alone, which repays that at 2 %.
    pub stand_down_per_stuck: f64,

    // The bias of probes, and the audit.
    /// How long into a lift the caches and memory are taken to have followed. An uncore takes 10 to
    /// 20 ms.
    pub check_settling: Seconds,
    /// How often that may double where it proves too short. A third time would outlast a control span.
    pub most_check_doublings: u8,
    /// The worst case of delay that a task may run up before a long lift first checks its probes.
    pub first_check: Seconds,
    /// The same, beyond which the control spans are checks enough.
    pub last_check: Seconds,
    /// How much it grows from one check to the next.
    pub check_growth: f64,
    /// The most that it grows, which keeps the checks to about 1 % of the time.
    pub longest_unchecked: Seconds,
    /// The checks that a bias needs, by their effective number.
    pub least_bias_checks: f64,
    /// A share this many half-widths above zero is clear. It is tested often, so 95 % is too little.
    pub clear_half_widths: f64,
    /// With an interval this wide on either side, half of an unclear share is charged. Noise then
    /// takes under a tenth of a budget of 5 %.
    pub likely_share: f64,
    /// The same once a bias has been proven on this machine: the size of a real one.
    pub proven_share: f64,
    /// No check this near to the median is an outlier. A memory path can cause such a bias.
    pub least_outlier: f64,
    /// The widest half-width at which a bias is charged in full. An erratic task is checked so often
    /// that a wider interval in the end seems clear by chance.
    pub widest_bias: f64,
    /// The most that is charged then: about what a rough rate hides from the probes.
    pub most_vague_bias: f64,
    /// A smaller bias proves nothing, however clear: sampling alone can cause it.
    pub least_proven: f64,
    /// The half-widths by which a proven bias is rounded up.
    pub bias_margin: f64,
    /// The weight that earlier checks keep at each new one.
    pub bias_memory: f64,
    /// Probes that miss less of the worst case than this are trusted.
    pub notable_bias: f64,
    /// A lift this long has let the whole chip settle.
    pub control: Seconds,
    /// The length of a control span: the fewest beats that hold that.
    pub control_beats: u32,
    /// The first part of a control span, which is not measured.
    pub control_settling: Seconds,
    /// The time between samples in a control span: a tenth of their usual cost.
    pub control_sampling: Seconds,
    /// The length of the governed span: enough cycles to hold both steps of a mix in proportion.
    pub governed_beats: u32,
    /// The beats to each control span at first: 11 s, which costs 3 % of the saving.
    pub frequent_audit: u32,
    /// The same once the probes are trusted, at half the cost.
    pub rare_audit: u32,
    /// The fewest cycles to each control span.
    pub least_audit_cycles: u32,
    /// The pairs that the probes must agree with to be trusted.
    pub trusted_pairs: u64,
    /// The weight that earlier pairs keep, in deciding whether to stand down.
    pub audit_memory: f64,

    // A task's curve.
    /// No span or reading is taken to be more exact than this.
    pub finest_span: f64,
    /// How far a real step's extra time strays from the line, in measured sweeps.
    pub irregularity: f64,
    /// What each unit of stretch adds to that.
    pub irregularity_per_stretch: f64,
    /// The standard error below which a sensitivity is shown and explored from.
    pub known_sensitivity: f64,
    /// The spans that confirm a curve: the first, and the three that it can take to overturn that.
    pub confirming_spans: f64,
    /// The most spans that a step's mean covers.
    pub curve_spans: f64,
    /// The spans over which residuals are averaged. Chance gives that mean a deviation of a third.
    pub drift_spans: f64,
    /// The mean residual that shows a new phase.
    pub phase_drift: f64,
    /// The most that a residual counts for, so that it takes two to show a new phase.
    pub most_residual: f64,

    // Planning.
    /// A surplus or a debt is spread over this much running, to keep the pace even.
    pub horizon: Seconds,
    /// Or over this many cycles, if that is longer, lest it overshoot.
    pub horizon_cycles: f64,
    /// The share of its budget that a task in debt may forgo. The rest keeps it measured.
    pub most_thrift: f64,
    /// The same for a team's member with no debt. It gains little by running ahead of its fellows.
    pub team_thrift: f64,
    /// The share by which it may pass its budget to spend savings.
    pub most_haste: f64,
    /// The standard errors by which a step's power is always hoped to be lower.
    pub least_optimism: f64,
    /// The mean of a random addition, which now and then retries a step that bad luck condemned.
    pub mean_optimism: f64,
    /// Hope about time, over that about power. It is paid for from the budget.
    pub time_optimism: f64,
    /// The least stretch of the clock that shows a task's sensitivity.
    pub telling_stretch: f64,
    /// The running at the top after which a task is tested, if its curve is unconfirmed or stale.
    pub prompt_retest: Seconds,
    /// Otherwise this, times the test's stretch, so that tests cost under 0.1 %.
    pub routine_retest: Seconds,
    /// The most stretch that counts in that, so that every task is tested within two minutes.
    pub costliest_test: f64,
    /// The probes in a row that must show a new rate. One may have fallen on a spin.
    pub changed_probes: u32,
    /// The logarithm of a change in rate, or in power per CPU, that shows different work.
    pub changed_rate: f64,
    /// A task that runs for this share of the time is waited for, is in a team, and may be moved.
    pub busy_task: f64,
    /// With less of one CPU's work than this, watching a domain costs more than slowing it saves.
    pub light_domain: f64,
    /// The most beats between ticks while every domain is light.
    pub longest_doze: u32,

    // Teams and gathering.
    /// The most of its budget that a member plans for. A job goes at the pace of the one that errs
    /// most, and unseen spinning makes them err.
    pub team_share: f64,
    /// The same where waiting is seen. It may spend savings, up to half of the job's one point.
    pub rank_share: f64,
    /// The standard errors by which a member's sensitivity is rounded up.
    pub team_errors: f64,
    /// How far a team of unlike members may go over, of the one point that it is allowed.
    pub team_leeway: f64,
    /// A move costs a task its caches, so trades are this far apart.
    pub trade_period: Seconds,
    /// A service's thread is tracked soon after it begins, so work of no known thread is expected
    /// only for this long when services are moved.
    pub unknown_service: Seconds,
    /// The sensitivity below which a task gains from slow company.
    pub insensitive: f64,
    /// The sensitivity above which it spoils that.
    pub sensitive: f64,

    // Parallel jobs.
    /// A rank that has run this long without waiting is governed like any other task.
    pub wait_memory: Seconds,
    /// The most work, in shortest phases, for which a rank's last probe stands in for later ones.
    pub unprobed_phases: f64,
    /// The readings that must show whether spinning raises a rank's IPC or lowers it.
    pub least_leans: f64,
    /// Two windows of work whose IPCs differ by less than this share are alike, noise and all.
    pub same_ipc: f64,
    /// The windows over which hidden waits are counted: a few seconds of probes.
    pub wait_filter_windows: f64,
    /// The IPC of a spin loop that has not been seen by itself. Polling loops reach about this.
    pub fastest_spin_ipc: f64,
    /// Windows are dropped while they differ by at most this, and `hidden_margin` times what the
    /// hidden waits can explain. Both leave room for the noise in those counts.
    pub hidden_leeway: f64,
    pub hidden_margin: f64,
    /// The probes over which the work inside a runtime is averaged: three minutes.
    pub overhead_probes: f64,
    /// How far back that work is charged once it is found: long enough to find it.
    pub overhead_memory: Seconds,
    /// The shortest phases over which a rank's load is averaged: a few of the longest steps.
    pub load_phases: f64,
    /// A critical rank is idle for at most this share of its budget, and has been for this long.
    pub critical_idle: f64,
    pub least_critical: Seconds,
    /// The barriers at which a follower must have been seen to wait, lest that was chance.
    pub least_waits: u32,
    /// The least slack beyond its budget that makes a follower: about a step.
    pub least_slack: f64,
    /// The share of the budget that followers may take by keeping the critical rank idle.
    pub tolerated_idle: f64,
    /// Idling for this long beyond that takes all their slack away, well before the debt is large.
    pub reach_time: Seconds,
    /// The most of one cycle that counts towards that.
    pub most_excess_idle: f64,
    /// The most slack that is taken away. Past that, the job is not one with slack.
    pub most_withheld: f64,
    /// The share of a job's time by which followers may be behind: its one point over the budget.
    pub job_leeway: f64,
    /// The most that they may be behind, which covers steps of some seconds.
    pub most_behind: Seconds,
    /// The share of the probes that a follower takes, which keeps its curve about a second old.
    pub follower_probes: f64,
    /// A follower whose work falls by this share, beside the critical rank's, does not wait for it.
    pub ratio_leeway: f64,

    // Unplanned work.
    /// The running in a beat that is put down to interrupts and kernel workers. Else no clock could
    /// slow.
    pub background: Seconds,
    /// Work that has come twice is expected for this many of its gaps.
    pub visit_gaps: f64,
    /// The longest such wait, or every monitoring agent would keep a clock fast.
    pub visit_wait: Seconds,
    /// The least wait for work with a stricter budget of its own.
    pub strict_wait: Seconds,
    /// The longest.
    pub longest_strict_wait: Seconds,

    // Work that switches often.
    /// The running over which a CPU's work is summed by group: some hundreds of samples.
    pub dominant_memory: Seconds,
    /// With less running than this, there are too few samples to tell whose a CPU is.
    pub least_dominant_time: Seconds,
    /// The share of a CPU's work that makes a group dominant. The rest can hide that share of a delay.
    pub dominant_share: f64,
    /// The same in one reading, in which one stray sample counts for much.
    pub dominant_reading_share: f64,
    /// The share of clean windows below which threads are pooled, and that above which they no longer
    /// are. Threads that take turns by time slice have three quarters.
    pub least_clean_share: [f64; 2],

    // Services.
    /// The time over which a load is averaged. It holds a hundred requests of 20 ms at half load.
    pub service_memory: Seconds,
    /// A burst, or a clock's top speed, is remembered for between one and two of these.
    pub peak_memory: Seconds,
    /// A burst takes this share of the usual idle time, which makes a queue's effect half as large again.
    pub burst_rise: f64,
    /// Minus the logarithm of the chance that steady arrivals pass for a burst.
    pub burst_surprise: f64,
    /// Less running than this beyond the usual may be an error of sampling.
    pub least_burst: Seconds,
    /// The standard errors by which a service's sensitivity is rounded up. The promise's one point
    /// covers the rest.
    pub service_errors: f64,
    /// No pair shows a sensitivity more exactly than this.
    pub finest_sensitivity: f64,
    /// The least running in each half of a pair: a few samples.
    pub least_pair_time: Seconds,
    /// The weight that earlier pairs keep at each new one.
    pub pair_memory: f64,
    /// The lifted cycles become half as frequent after each so many pairs.
    pub pairs_per_doubling: u32,
    /// In cycles: 5.5 s, which costs 3 % of the saving.
    pub rarest_service_lift: u32,
    /// A sensitivity that no pair has confirmed for this long is forgotten.
    pub longest_evidence: Seconds,
    /// The logarithm of a change in an instruction's time, beyond noise, that shows other requests.
    pub changed_service: f64,
    /// The least stretch of a test's step.
    pub least_test_stretch: f64,
    /// The most that a test delays a CPU's work in all. At half the clock that takes two windows.
    pub test_delay: Seconds,
    /// The factor by which the wait grows from one test to the next.
    pub test_growth: f64,
    /// The factor by which a step may pass what a service is allowed until the cycle ends.
    pub service_leeway: f64,
    /// The share of its time that a service is taken to lose to sampling, which no counter shows.
    pub sampling_cost: f64,
    /// As `light_domain`, for services: they need no probes, so they cost less to watch.
    pub light_service: f64,

    // Power.
    /// Without a counter, the draw of a busy CPU at the top speed: typical of a server's core.
    pub busy_watts: Watts,
    /// Until the counter shows otherwise, the fixed draw for each CPU.
    pub fixed_watts: Watts,
    /// Without a counter, the share of the modelled saving that is counted on. Real voltages have a
    /// floor.
    pub unmetered_trust: f64,
    /// Until the counter shows otherwise, the share of its watts that busy CPUs draw.
    pub busy_power_share: f64,
    /// The standard error of that share. This and the next three span the measured sweeps.
    pub scale_doubt: f64,
    /// The same of a turbo range or a bend in the curve, as a share of all the power.
    pub bend_doubt: f64,
    /// The width of a bend, as a share of the top speed.
    pub bend_width: f64,
    /// The same of one step alone.
    pub step_doubt: f64,
    /// A reading in which seeker ran for this share of the work's time says nothing of the work.
    pub most_own_power: f64,
    /// The error of a reading of power, until it is known.
    pub first_power_noise: f64,
    /// The least variance that a second adds to the level.
    pub least_wander: f64,
    /// The factor by which each reading moves that.
    pub wander_step: f64,
    /// The time over which the load is averaged: a few cycles.
    pub load_memory: Seconds,
    /// The time over which what was learnt fades, since other work draws other power.
    pub power_memory: Seconds,

    // The uncore.
    /// How long it is given to climb after a lift, until that is measured. Firmware takes about 10 ms.
    pub uncore_settling: Seconds,
    /// What is kept of that each time that it proves more than enough.
    pub climb_memory: f64,
    /// The steps by which a plan may move it at once.
    pub uncore_reach: usize,
    /// Until a task is measured, its sensitivities to the core and to the uncore.
    pub first_sensitivities: [f64; 2],
    /// The standard error of those, and of each second-order term. They span the measured grids.
    pub slope_doubt: f64,
    pub curvature_doubt: f64,
    /// Until the counter shows otherwise, the share of its watts that the uncores draw.
    pub uncore_power_share: f64,
    /// The standard error of their saving, over that of the cores'.
    pub uncore_doubt: f64,

    // The power cap.
    /// The time over which the mean power is kept under the cap.
    pub cap_window: Seconds,
    /// The share of the cap that is aimed at. With the band of the debt, it stays within 2 % over.
    pub cap_target: f64,
    /// The longest time between readings. Load that doubles in it adds a debt that can be repaid.
    pub cap_period: Seconds,
    /// The time over which power is averaged: short enough to follow a change within four ticks.
    pub cap_smoothing: Seconds,
    /// The time in which a debt is repaid. It is several ticks, or the loop would ring.
    pub cap_repayment: Seconds,
    /// The most that can be saved up for a burst, in seconds at the target.
    pub cap_credit: Seconds,
    /// The debt at which probes end.
    pub cap_probe_debt: Seconds,
    /// The lifted time over which a lift is learnt to draw less than was thought: ten probes.
    pub lift_power_memory: Seconds,
    /// The longest wait after a long lift that the cap cut short. One such lift in it costs nothing.
    pub cap_longest_bar: Seconds,
    /// The most that is owed, so that a cap which was out of reach is not repaid for long.
    pub cap_most_debt: Seconds,
    /// The share of the counter's watts that is taken to follow the clocks. It is on the high side,
    /// since too low a figure would make the loop overshoot.
    pub cap_clock_share: f64,
    /// The same as it usually is, with a fixed draw and stalled cores.
    pub usual_clock_share: f64,
    /// The budget by which a task that has none takes its share.
    pub cap_plain_budget: f64,
    /// The running at full speed that a domain may gain or lose before its step is changed.
    pub cap_dither: Seconds,
    /// A step further than this share of the full speed from the one wanted is changed at once.
    pub cap_near: f64,
    /// The running over which a task gets back delay beyond its share.
    pub cap_horizon: Seconds,
    /// The most of its share that it is spared meanwhile.
    pub cap_most_relief: f64,
    /// No processor's power limit leaves it less than this share of its turbo speed.
    pub least_sustained: f64,
    /// A lower sensitivity is within the noise, and would send a clock to its floor for nothing.
    pub least_sensitivity: f64,
    /// The busy CPUs by which another job must lead before its calendar is followed.
    pub leader_margin: f64,
}

pub const TUNING: Tuning = Tuning {
    window: Seconds(0.005),
    shortest_window: Seconds(0.0005),
    earliness: Seconds(0.0005),
    longest_probe: Seconds(0.036),
    late_window: 0.1,
    least_lift: 0.7,
    most_extrapolation: 3.0,
    least_tolerance: 0.005,
    tolerance_noises: 4.0,
    gain_leeway: 0.05,
    sibling_gain: 0.15,
    least_noise_windows: 4,
    most_noise: 0.3,
    noise_spans: 32.0,
    usual_spans: 32.0,
    most_spoilt: 2,
    least_believed: 0.5,
    assumed_ends: 6.0,
    first_median: 0.01,
    least_median: 0.001,
    measuring_error: 0.0035,
    margin_errors: 4.3,
    savings_phases: 1.25,
    most_jitter: 0.05,
    harmless_lag: Seconds(0.0005),
    patience: Seconds(0.02),
    doubtful_failures: 4,
    disturbance: 3.0,
    lift_memory: 64.0,
    top_memory: Seconds(0.5),
    top_leap: 1.25,
    top_refutations: 3,
    busy_clock: 0.8,
    longest_stuck: Seconds(1.0),
    at_power_limit: 0.95,
    longest_doubt: Seconds(90.0),
    most_probe_share: 0.06,
    own_share_of_budget: 0.2,
    own_share_of_work: 0.035,
    sibling_loss: 0.35,
    cost_cycles: 4.0,
    stride_hysteresis: 1.3,
    longest_stride: 32,
    stand_down: Seconds(60.0),
    longest_stand_down: Seconds(3600.0),
    stand_down_per_stuck: 60.0,
    check_settling: Seconds(0.04),
    most_check_doublings: 2,
    first_check: Seconds(0.1),
    last_check: Seconds(5.0),
    check_growth: 1.4,
    longest_unchecked: Seconds(1.5),
    least_bias_checks: 2.5,
    clear_half_widths: 1.5,
    likely_share: 0.01,
    proven_share: 0.2,
    least_outlier: 0.1,
    widest_bias: 0.15,
    most_vague_bias: 0.05,
    least_proven: 0.01,
    bias_margin: 0.5,
    bias_memory: 0.95,
    notable_bias: 0.02,
    control: Seconds(0.25),
    control_beats: 2,
    control_settling: Seconds(0.06),
    control_sampling: Seconds(0.01),
    governed_beats: 8,
    frequent_audit: 64,
    rare_audit: 128,
    least_audit_cycles: 4,
    trusted_pairs: 8,
    audit_memory: 0.95,
    finest_span: 0.003,
    irregularity: 0.015,
    irregularity_per_stretch: 0.02,
    known_sensitivity: 0.5,
    confirming_spans: 4.0,
    curve_spans: 100.0,
    drift_spans: 5.0,
    phase_drift: 2.0,
    most_residual: 6.0,
    horizon: Seconds(5.0),
    horizon_cycles: 3.0,
    most_thrift: 0.9,
    team_thrift: 0.1,
    most_haste: 0.5,
    least_optimism: 0.3,
    mean_optimism: 0.5,
    time_optimism: 0.6,
    telling_stretch: 0.04,
    prompt_retest: Seconds(1.0),
    routine_retest: Seconds(250.0),
    costliest_test: 0.4,
    changed_probes: 2,
    changed_rate: 0.3,
    busy_task: 0.2,
    light_domain: 0.25,
    longest_doze: 3,
    team_share: 0.94,
    rank_share: 1.1,
    team_errors: 2.5,
    team_leeway: 0.003,
    trade_period: Seconds(1.0),
    unknown_service: Seconds(5.0),
    insensitive: 0.3,
    sensitive: 0.5,
    wait_memory: Seconds(60.0),
    unprobed_phases: 8.0,
    least_leans: 4.0,
    same_ipc: 0.05,
    wait_filter_windows: 400.0,
    fastest_spin_ipc: 3.0,
    hidden_leeway: 0.02,
    hidden_margin: 2.0,
    overhead_probes: 1000.0,
    overhead_memory: Seconds(600.0),
    load_phases: 25.0,
    critical_idle: 0.4,
    least_critical: Seconds(0.5),
    least_waits: 8,
    least_slack: 0.05,
    tolerated_idle: 0.6,
    reach_time: Seconds(0.5),
    most_excess_idle: 0.12,
    most_withheld: 0.5,
    job_leeway: 0.01,
    most_behind: Seconds(2.0),
    follower_probes: 0.15,
    ratio_leeway: 0.2,
    background: Seconds(0.004),
    visit_gaps: 4.0,
    visit_wait: Seconds(2.0),
    strict_wait: Seconds(60.0),
    longest_strict_wait: Seconds(3600.0),
    dominant_memory: Seconds(0.25),
    least_dominant_time: Seconds(0.02),
    dominant_share: 0.95,
    dominant_reading_share: 0.8,
    least_clean_share: [0.5, 0.65],
    service_memory: Seconds(4.0),
    peak_memory: Seconds(10.0),
    burst_rise: 1.0 / 3.0,
    burst_surprise: 14.0,
    least_burst: Seconds(0.006),
    service_errors: 1.0,
    finest_sensitivity: 0.01,
    least_pair_time: Seconds(0.002),
    pair_memory: 0.97,
    pairs_per_doubling: 2,
    rarest_service_lift: 32,
    longest_evidence: Seconds(120.0),
    changed_service: 0.15,
    least_test_stretch: 0.02,
    test_delay: Seconds(0.004),
    test_growth: 1.4,
    service_leeway: 1.25,
    sampling_cost: 0.001,
    light_service: 0.1,
    busy_watts: Watts(6.0),
    fixed_watts: Watts(2.0),
    unmetered_trust: 0.5,
    busy_power_share: 0.7,
    scale_doubt: 0.4,
    bend_doubt: 0.03,
    bend_width: 0.15,
    step_doubt: 0.01,
    most_own_power: 0.1,
    first_power_noise: 0.03,
    least_wander: 1e-6,
    wander_step: 1.1,
    load_memory: Seconds(0.5),
    power_memory: Seconds(1800.0),
    uncore_settling: Seconds(0.012),
    climb_memory: 0.9,
    uncore_reach: 3,
    first_sensitivities: [0.5, 0.3],
    slope_doubt: 0.5,
    curvature_doubt: 0.2,
    uncore_power_share: 0.2,
    uncore_doubt: 0.5,
    cap_window: Seconds(1.0),
    cap_target: 0.985,
    cap_period: Seconds(0.025),
    cap_smoothing: Seconds(0.03),
    cap_repayment: Seconds(0.12),
    cap_credit: Seconds(0.005),
    cap_probe_debt: Seconds(0.02),
    cap_longest_bar: Seconds(30.0),
    lift_power_memory: Seconds(0.05),
    cap_most_debt: Seconds(0.1),
    cap_clock_share: 0.85,
    usual_clock_share: 0.5,
    cap_plain_budget: 0.05,
    cap_dither: Seconds(0.0015),
    cap_near: 0.1,
    cap_horizon: Seconds(3.0),
    cap_most_relief: 0.75,
    least_sustained: 0.5,
    least_sensitivity: 0.02,
    leader_margin: 0.5,
};
