use super::*;

const TICK: Duration = Duration::from_millis(25);
const CPUS: usize = 16;

/// A node whose meter says, each second, what the second before it drew.
#[derive(Default)]
struct Node {
    rest: RestOfNode,
    reading: Reading,
    /// The true energy of this second so far, and of the whole run.
    second: Joules,
    truth: Joules,
    booked: Joules,
    is_frozen: bool,
}

impl Node {
    /// Runs on with the packages at `package` watts, and a meter that sees `whole`, if there is one.
    fn run(&mut self, seconds: u32, package: f64, whole: Option<f64>) -> Rest {
        for _ in 0..seconds * 40 {
            let reading = &mut self.reading;
            (reading.now, reading.span) = (reading.now + TICK, TICK);
            reading.energy = Some(Watts(package) * TICK);
            self.second += Watts(whole.unwrap_or(0.0)) * TICK;
            self.truth += Watts(whole.unwrap_or(package)) * TICK;
            if reading.now.0.subsec_nanos() == 0 {
                let watts = Watts(std::mem::take(&mut self.second).0.round());
                if !self.is_frozen && reading.node_meter.is_none_or(|old| old.watts != watts) {
                    let (covers, moved) = (Covers::Machine, reading.now);
                    reading.node_meter = Some(NodeMeter { name: "ACPI", covers, watts, moved });
                }
            }
            reading.node_meter.take_if(|_| whole.is_none());
            if let Some(drawn) = self.rest.enter(reading, CPUS) {
                assert!(drawn.rest.0 >= 0.0);
                self.booked += drawn.counted + drawn.rest;
            }
        }
        self.reading.rest
    }

    fn problems(&self) -> String {
        self.rest.problems(self.reading.now, true).collect()
    }
}

#[track_caller]
fn assert_near(got: Watts, want: f64, slack: f64) {
    assert!((got.0 - want).abs() <= slack, "{got:?}, not {want}");
}

#[test]
fn the_rest_is_the_meter_less_the_counter_and_does_not_follow_the_clocks() {
    let mut node = Node::default();
    node.run(30, 200.0, Some(260.0));
    for package in [140.0, 200.0, 140.0, 140.0, 200.0, 200.0, 140.0].repeat(9) {
        let rest = node.run(1, package, Some(package + 60.0));
        assert_near(rest.priced, 60.0, 4.0);
        assert_eq!((rest.audited, rest.capped), (rest.priced, Watts(0.0)));
    }
    assert_eq!((node.rest.covers(), node.problems()), (Covers::Machine, String::new()));
    assert!((node.booked.0 / node.truth.0 - 1.0).abs() < 0.005);
}

#[test]
fn with_no_meter_the_rest_is_assumed_from_the_peak_and_never_reported() {
    let mut node = Node::default();
    assert_near(node.run(5, 10.0, None).priced, 16.0, 0.01);
    node.run(20, 200.0, None);
    let rest = node.run(60, 120.0, None);
    assert_near(rest.priced, 120.0, 0.1);
    assert_eq!((rest.audited, rest.capped), (Watts(0.0), Watts(0.0)));
    assert_eq!((node.rest.covers(), node.problems()), (Covers::Package, String::new()));
}

#[test]
fn given_watts_override_the_meter_and_the_gpus() {
    let mut node = Node::default();
    node.rest.platform = Platform::given(Watts(90.0));
    node.reading.gpus = vec![Some(Watts(30.0))];
    let given = Watts(90.0);
    let want = Rest { priced: given, audited: given, capped: given };
    assert_eq!(node.run(30, 200.0, Some(500.0)), want);
}

#[test]
fn a_gpu_is_added_only_where_no_meter_covers_it() {
    for (whole, priced, audited, covers) in [
        (Some(1000.0), 800.0, 800.0, Covers::Machine),
        (None, 820.0, 700.0, Covers::PackageAndGpus),
    ] {
        let mut node = Node::default();
        node.reading.gpus = vec![Some(Watts(400.0)), None, Some(Watts(300.0))];
        let rest = node.run(30, 200.0, whole);
        assert_near(rest.priced, priced, 0.1);
        assert_near(rest.audited, audited, 0.1);
        assert_eq!(node.rest.covers(), covers);
        node.reading.gpus.pop();
        node.run(1, 200.0, whole);
        assert!(node.problems().contains("1 of 2 GPUs"));
    }
}

#[test]
fn a_meter_that_fails_is_left_out_and_named_until_it_is_sound_again() {
    for (is_frozen, whole, said) in [
        (false, None, "has stopped"),
        (true, Some(700.0), "stays at 500 W"),
        (false, Some(150.0), "less than the processors"),
    ] {
        let mut node = Node::default();
        node.run(30, 100.0, Some(500.0));
        node.is_frozen = is_frozen;
        let rest = node.run(60, 300.0, whole);
        assert!(node.problems().contains(said), "{said}: {}", node.problems());
        assert!(rest.priced.0 >= 179.0 && rest.audited.0 == 0.0, "{said}: {rest:?}");
        node.is_frozen = false;
        assert_near(node.run(120, 300.0, Some(700.0)).audited, 400.0, 5.0);
        assert_eq!(node.problems(), "", "{said}");
    }
}

#[test]
fn a_steady_meter_on_a_steady_load_is_sound() {
    let mut node = Node::default();
    node.run(100, 50.0, Some(110.0));
    assert_near(node.run(100, 300.0, Some(360.0)).audited, 60.0, 1.0);
    assert_eq!(node.problems(), "");
}

#[test]
fn a_cap_covers_the_measured_rest_only_when_asked_and_keeps_it_when_the_meter_is_lost() {
    let mut node = Node::default();
    node.rest.platform.capped = true;
    assert_near(node.run(30, 100.0, Some(500.0)).capped, 400.0, 0.1);
    assert_near(node.run(30, 100.0, None).capped, 400.0, 0.1);
}

#[test]
fn a_slow_counter_of_the_whole_machine_leaves_no_rest_and_loses_no_energy() {
    let mut rest = RestOfNode { platform: Platform::given(Watts(50.0)), ..RestOfNode::default() };
    let (energy_step, energy_covers) = (Duration::from_secs(1), Covers::Machine);
    let mut reading = Reading { span: TICK, energy_step, energy_covers, ..Reading::default() };
    let mut booked = Joules(0.0);
    for tick in 1..=4000 {
        reading.now = reading.now + TICK;
        reading.energy = Some(Joules(if tick % 40 == 0 && tick < 3000 { 300.0 } else { 0.0 }));
        let drawn = rest.enter(&mut reading, CPUS).unwrap();
        assert!(drawn.counted.0 < 15.0 && reading.rest == Rest::default());
        booked += drawn.counted + drawn.rest;
    }
    assert!((booked.0 - 74.0 * 300.0).abs() < 0.01, "{booked:?}");
}
