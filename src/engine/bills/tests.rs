use proptest::prelude::*;
use seeker_core::{Counts, CpuId, CpuLoad, Khz, Untracked};

use super::*;

const SECOND: Duration = Duration::from_secs(1);
const CPUS: usize = 8;
const TOP: Khz = Khz(3_000_000);

fn holding(key: &str, cpus: usize, gpus: &[usize]) -> Holding {
    let (cgroups, share) = (vec![format!("/{key}")], Some(cpus as f64 / CPUS as f64));
    Holding { key: key.into(), cgroups, share, gpus: gpus.into(), ..Holding::default() }
}

/// A node whose busy CPUs draw as a power of their speed that sharing does not know.
struct Node {
    bills: Bills,
    idle_watts: f64,
    exponent: i32,
    gpu_watts: Vec<f64>,
    meter: f64,
}

impl Node {
    fn new(idle_watts: f64, gpu_watts: &[f64]) -> Self {
        let shape = Shape { cpus: CPUS, top: Some(TOP), ..Shape::default() };
        let bills = Bills { shape, ..Bills::default() };
        Self { bills, idle_watts, exponent: 3, gpu_watts: gpu_watts.into(), meter: 0.0 }
    }

    /// Runs each cgroup's so many CPUs at a share of the top speed. The platform draws 60 W.
    fn run(&mut self, seconds: u32, holdings: &[Holding], work: &[(&str, u32, f64)]) -> Books {
        self.bills.open(self.bills.books(), holdings.into());
        let gpus = self.gpu_watts.iter().map(|&watts| Some(Watts(watts))).collect();
        let mut reading = Reading { span: SECOND, gpus, ..Reading::default() };
        let mut counted = self.idle_watts;
        for &(cgroup, cpus, speed) in work {
            let (cpu, time, cycles) = (CpuId(0), SECOND * cpus, TOP.cycles_in(SECOND * cpus));
            let total =
                Counts { time, cycles: (cycles as f64 * speed) as u64, ..Counts::default() };
            let (cgroup, steady) = (cgroup.as_bytes().into(), Counts::default());
            reading.untracked.push(Untracked { cpu, cgroup, total, budget: None, ruled: None });
            let (switches, own) = (None, Duration::ZERO);
            reading.cpus.push(CpuLoad {
                cpu,
                total,
                steady,
                switches,
                own,
                interrupted: own,
                blind: false,
            });
            counted += 10.0 * f64::from(cpus) * speed.powi(self.exponent);
        }
        let gpus = Joules(self.gpu_watts.iter().sum());
        let (counted, rest, covers) = (Joules(counted), Joules(60.0) + gpus, Covers::Machine);
        for _ in 0..seconds {
            self.meter += (counted + rest).0;
            let shares = self.bills.enter(&reading, Drawn { counted, rest, gpus, covers });
            for work in &reading.untracked {
                let (run_time, active) = (work.total.time, shares.counted(&work.total).active);
                self.bills
                    .add(&work.cgroup, &Consumption { run_time, active, ..Default::default() });
            }
            self.bills.end_period();
        }
        self.bills.books()
    }
}

#[test]
fn a_bill_moves_little_with_the_neighbours_once_the_node_has_been_idle() {
    for idle_watts in [5.0, 30.0, 200.0] {
        for (speed, exponent) in [(1.0, 2), (0.6, 2), (0.6, 3)] {
            let mut node = Node { exponent, ..Node::new(idle_watts, &[]) };
            node.run(10, &[], &[]);
            let alone = node.run(60, &[holding("a", 1, &[])], &[("/a/step", 1, 1.0)]);
            let both = [holding("b", 1, &[]), holding("c", 7, &[])];
            let crowded = node.run(60, &both, &[("/b/step", 1, 1.0), ("/c", 7, speed)]);
            let truth = 60.0 * (10.0 + (idle_watts + 60.0) / 8.0);
            for bill in [&alone.jobs["a"], &crowded.jobs["b"]] {
                let ratio = bill.energy.total().0 / truth;
                assert!((0.85..1.15).contains(&ratio), "{idle_watts} W, at {speed}: {ratio}");
            }
        }
    }
}

#[test]
fn a_job_pays_for_what_it_holds_even_if_it_leaves_that_idle() {
    let mut node = Node::new(20.0, &[300.0, 100.0, 50.0]);
    let books = node.run(10, &[holding("a", 4, &[0, 1]), holding("b", 2, &[1, 9])], &[]);
    let parts =
        |shared, gpu| Parts { active: Joules(0.0), shared: Joules(shared), gpu: Joules(gpu) };
    assert_eq!(books.jobs["a"].energy, parts(400.0, 3500.0));
    assert_eq!(books.jobs["b"].energy, parts(200.0, 500.0));
    assert_eq!(books.unheld[&0].energy, parts(200.0, 500.0));
}

#[test]
fn a_job_that_runs_nothing_is_a_problem_only_while_slurms_work_is_no_jobs() {
    let elsewhere = "/machine.slice/slurmstepd.scope/job_7/step_0/user/task_0";
    for (work, is_problem) in [
        (&[(elsewhere, 1, 1.0)][..], true),
        (&[("/system.slice/slurmd.service", 1, 1.0)], true),
        (&[("/system.slice/slurmctld.service", 1, 1.0)], false),
        (&[(elsewhere, 1, 1.0), ("/a/step_0", 1, 1.0)], false),
    ] {
        let mut node = Node::new(20.0, &[]);
        node.run(10, &[holding("a", 2, &[])], work);
        assert_eq!(node.bills.problem().is_some(), is_problem, "{work:?}");
    }
}

#[test]
fn only_a_brief_gap_is_filled_and_at_the_power_before_it() {
    let mut node = Node::new(20.0, &[]);
    let books = node.run(10, &[holding("a", 2, &[])], &[]);
    for (gap, job, unheld) in [(5, 300.0, 900.0), (600, 200.0, 600.0)] {
        let mut books = books.clone();
        books.bridge(SECOND * gap);
        let total = |bill: &Bill| bill.energy.total().0.round();
        assert_eq!((total(&books.jobs["a"]), total(&books.unheld[&0])), (job, unheld));
    }
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(100))]
    #[test]
    fn the_bills_add_up_to_the_meter_and_none_is_negative(
        jobs in prop::collection::vec((0..9_usize, 0..3_u32, 0.3..1.2, 0..4_usize), 0..4),
    ) {
        let names = ["/a", "/b", "/c", "/d"].into_iter().zip(&jobs);
        let holdings: Vec<_> = names.clone().map(|(name, &(cpus, _, _, gpu))| {
            let holding = holding(&name[1..], cpus, &[gpu]);
            Holding { share: holding.share.filter(|_| cpus > 0), ..holding }
        }).collect();
        let work = names.map(|(name, &(_, cpus, speed, _))| (name, cpus, speed));
        let work: Vec<_> = work.chain([("/system", 1, 1.0)]).collect();
        let mut node = Node::new(25.0, &[200.0, 70.0]);
        node.run(5, &holdings, &[]);
        let books = node.run(5, &holdings, &work);
        let bills = books.jobs.values().chain(books.unheld.values()).map(|bill| bill.energy);
        prop_assert!((bills.clone().map(|it| it.total().0).sum::<f64>() - node.meter).abs() < 1e-6);
        prop_assert!(bills.flat_map(|it| [it.active, it.shared, it.gpu]).all(|it| it.0 > -1e-9));
    }
}
