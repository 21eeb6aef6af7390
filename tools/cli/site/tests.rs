use proptest::prelude::*;
use seeker_control::caps::{OFFER_LEVELS, Share, offer_labels};
use seeker_core::budget::OFFER_SLOWDOWNS;

use super::share::{Figures, Round};
use super::*;

type Offer = [f64; OFFER_LEVELS];

const OFFER: Offer = [200.0, 190.0, 180.0, 170.0, 160.0, 150.0, 140.0, 130.0, 100.0];
const TERMS: Terms = Terms { fallback: Watts(150.0), interval: 1.0 };

fn levels(offer: Offer) -> Figures {
    offer_labels().into_iter().zip(offer).collect()
}

/// As `site.yml` records them. A node with no offer is counted at its fallback.
fn sums(limit: f64, offers: &[Option<Offer>]) -> Figures {
    let made = || offers.iter().flatten();
    let mut site = levels(std::array::from_fn(|at| made().map(|offer| offer[at]).sum()));
    let [all, made] = [offers.len(), made().count()].map(|count| count as f64);
    let [fallbacks, reserved] = [all, all - made].map(|count| count * TERMS.fallback.0);
    let rest = [
        ("limit", limit),
        ("offers", made),
        ("fallbacks", fallbacks),
        ("reserved", reserved),
        ("age", 0.5),
    ];
    site.extend(rest.map(|(name, value)| (name.into(), value)));
    site
}

fn own(offer: Option<Offer>) -> Figures {
    offer.map_or_else(|| [("reserved".into(), TERMS.fallback.0)].into(), levels)
}

/// Four rounds of a site of two like nodes, up to half an interval before time 4.
fn steady(limit: f64) -> Vec<Round> {
    let (site, own) = (sums(limit, &[Some(OFFER); 2]), levels(OFFER));
    [0.5, 1.5, 2.5, 3.5].map(|time| Round { time, site: site.clone(), own: own.clone() }).into()
}

#[test]
fn a_stale_empty_partial_or_absurd_answer_never_raises_a_cap() {
    fn set(figures: &mut Figures, name: &str, value: f64) {
        figures.insert(name.into(), value);
    }
    let low = order("n", TERMS, &TERMS.grant(&steady(240.0), 4.0), 4.0);
    let low = Share::renewed(None, low, 4.0);
    let cap_after = |rounds: &[Round]| {
        let order = order("n", TERMS, &TERMS.grant(rounds, 4.0), 4.0);
        let share = Share::renewed(Some(&low), order, 4.0);
        share.cap(4.0).0.max(share.cap(10.0).0)
    };
    assert_eq!((low.cap(4.0).0, cap_after(&steady(400.0))), (119.4, 199.0));
    type Spoil = fn(&mut Vec<Round>);
    let cases: [(&str, Spoil); 15] = [
        ("empty", Vec::clear),
        ("stale", |all| all.iter_mut().for_each(|round| round.time -= 2.0)),
        ("from the future", |all| all.iter_mut().for_each(|round| round.time += 3.0)),
        ("stale scrapes", |all| set(&mut all[3].site, "age", 3.0)),
        ("no past", |all| _ = all.remove(0)),
        ("a gap", |all| _ = all.remove(1)),
        ("an unsound round before", |all| all[1].own.clear()),
        ("no limit", |all| _ = all[3].site.remove("limit")),
        ("a level is missing", |all| _ = all[3].site.remove("0.1")),
        ("without this node", |all| all[3].own.clear()),
        ("sums below its own offer", |all| all[3].own = levels(OFFER.map(|it| it * 3.0))),
        ("no number", |all| set(&mut all[3].site, "limit", f64::NAN)),
        ("milliwatts", |all| set(&mut all[3].site, "limit", 400e3)),
        ("a negative reserve", |all| set(&mut all[3].site, "reserved", -500.0)),
        ("an offer that rises", |all| set(&mut all[3].site, "0", 390.0 - 20.0)),
    ];
    for (case, spoil) in cases {
        let mut rounds = steady(400.0);
        spoil(&mut rounds);
        assert_eq!(cap_after(&rounds), 119.4, "{case}");
    }
}

#[test]
fn only_a_node_that_cannot_ask_rises_to_its_fallback() {
    let held = |error: anyhow::Error| order("n", TERMS, &Err(error), 0.0).held_until;
    assert_eq!(held(anyhow::anyhow!("refused").context(Unreachable)), None);
    assert!(held(anyhow::anyhow!("401")).is_some());
}

#[test]
fn an_answer_is_read_whole_or_not_at_all() {
    let series = r#"{"metric":{"slowdown":"+Inf"},"values":[[1.5,"7"],[2.5,"8"]]}"#;
    let answer = |rest: &str, result: &str| format!(r#"{{{rest}"data":{{"result":[{result}]}}}}"#);
    let whole = answer("", series);
    let read = |text: &str| prometheus::figures(text.as_bytes());
    assert_eq!(read(&whole).unwrap()[&2500]["+Inf"], 8.0);
    assert!((0..whole.len()).all(|end| read(&whole[..end]).is_err()));
    assert!(read(&answer(r#""warnings":["a store is down"],"#, series)).is_err());
    assert!(read(&answer("", &[series; 2].join(","))).is_err());
}

proptest! {
    #![proptest_config(seeker_testkit::seeded(200))]
    #[test]
    fn the_shares_add_up_to_just_under_the_limit(
        steps in prop::collection::vec(prop::option::weighted(0.9, prop::array::uniform9(0.0..60.0)), 1..12),
        each in 20.0..900.0_f64,
    ) {
        let offer = |steps: Offer| std::array::from_fn(|at| 30.0 + steps[at..].iter().sum::<f64>());
        let offers: Vec<_> = steps.into_iter().map(|steps| steps.map(offer)).collect();
        let reserved = offers.iter().filter(|it| it.is_none()).count() as f64 * TERMS.fallback.0;
        let limit = reserved * 1.02 + each * offers.len() as f64;
        let site = sums(limit, &offers);
        let share = |&offer| {
            let round = Round { time: 0.0, site: site.clone(), own: own(offer) };
            TERMS.grant(&[round], 0.0).unwrap().watts.0
        };
        let sum: f64 = offers.iter().map(share).sum();
        prop_assert!(sum <= limit && (sum >= 0.98 * limit || site["offers"] == 0.0), "{sum} of {limit}");
    }
}

/// A node whose own model of its power is wrong, and the more so far from where it runs.
#[derive(Default)]
struct Node {
    /// What its work draws at full speed, and how quickly that falls as it is slowed.
    work: f64,
    ease: f64,
    model_error: f64,
    /// When in an interval it is scraped, and when in each half it asks, in steps.
    phases: [usize; 2],
    scraped: Option<Offer>,
    rounds: Vec<Round>,
    has_news: bool,
    share: Option<Share>,
}

impl Node {
    const IDLE: f64 = 50.0;
    /// The part of the work's power that is left at the slowest speeds.
    const FLOOR: f64 = 0.25;

    fn start_job(&mut self, random: &mut fastrand::Rng) {
        self.work = if random.u8(..5) == 0 { 0.0 } else { 100.0 + 200.0 * random.f64() };
        (self.ease, self.model_error) =
            (2.0 + 20.0 * random.f64().powi(2), 0.7 + 0.6 * random.f64());
    }

    fn cap(&self, now: f64) -> f64 {
        self.share.as_ref().map_or(TERMS.fallback, |share| share.cap(now)).0
    }

    fn drawn(&self, now: f64) -> f64 {
        (0.985 * self.cap(now)).clamp(Self::IDLE + Self::FLOOR * self.work, Self::IDLE + self.work)
    }

    fn offer(&self, now: f64, random: &mut fastrand::Rng) -> Option<Offer> {
        let (drawn, noise) = (self.drawn(now), 0.99 + 0.02 * random.f64());
        let offer = std::array::from_fn(|at| {
            let left = OFFER_SLOWDOWNS.get(at).map_or(0.0, |it| (-self.ease * it).exp());
            let truth = Self::IDLE + self.work * (Self::FLOOR + (1.0 - Self::FLOOR) * left);
            noise * (drawn + (truth - drawn) * self.model_error)
        });
        self.share.as_ref().is_some_and(|share| share.is_granted(now)).then_some(offer)
    }

    fn ask(&mut self, now: f64) {
        self.rounds.retain(|round| now - round.time <= WINDOW);
        let order = order("n", TERMS, &TERMS.grant(&self.rounds, now), now);
        (self.share, self.has_news) =
            (Some(Share::renewed(self.share.as_ref(), order, now)), false);
    }
}

/// Scrapes and questions come at each node's own times, and one question in twenty is lost. In each
/// interval, one node in 200 starts another job. The limit is cut by a quarter, then a tenth of the
/// nodes are cut off, and then Prometheus stops.
fn settles(count: usize) {
    const STEPS: usize = 10;
    let [cut, cut_off, stop, end] = [14, 32, 42, 52].map(|interval| interval * STEPS);
    let mut random = fastrand::Rng::with_seed(2009);
    let mut nodes: Vec<Node> = std::iter::repeat_with(Node::default).take(count).collect();
    for node in &mut nodes {
        node.start_job(&mut random);
        node.phases = [random.usize(..STEPS), random.usize(..STEPS / 2)];
    }
    let limit =
        |step| count as f64 * TERMS.fallback.0 * if step < cut { 1.02 / 0.75 } else { 1.02 };
    let (mut met, mut steady) = (None, [f64::MAX, 0.0]);
    for step in 0..end {
        let now = step as f64 / STEPS as f64;
        if step % STEPS == 0 && step < stop {
            // The worst case: the limit's own scrape has only just missed the cut.
            let offers: Vec<_> = nodes.iter().map(|node| node.scraped).collect();
            let site = sums(limit(step.saturating_sub(STEPS + 1)), &offers);
            for node in &mut nodes {
                node.rounds.push(Round { time: now, site: site.clone(), own: own(node.scraped) });
                node.has_news = true;
            }
        }
        for (at, node) in nodes.iter_mut().enumerate() {
            let is_heard = step < if at % 10 == 0 { cut_off } else { stop };
            if random.usize(..200 * STEPS) == 0 {
                node.start_job(&mut random);
            }
            if step % STEPS == node.phases[0] {
                node.scraped = node.offer(now, &mut random).filter(|_| is_heard);
            }
            let asks = step % (STEPS / 2) == node.phases[1] && random.u8(..20) > 0;
            if asks && is_heard && node.has_news {
                node.ask(now);
            }
        }
        let share = |of: fn(&Node, f64) -> f64| {
            nodes.iter().map(|node| of(node, now)).sum::<f64>() / limit(step)
        };
        let (caps, drawn) = (share(Node::cap), share(Node::drawn));
        met = met.or((step >= cut && drawn <= 1.0).then(|| step - cut));
        if !(cut..cut + 3 * STEPS).contains(&step) {
            assert!(caps <= 1.0 && drawn <= 1.0, "{caps} and {drawn} of the limit at {now}");
        }
        if (cut + 3 * STEPS..cut_off).contains(&step) {
            steady = [drawn.min(steady[0]), drawn.max(steady[1])];
        }
    }
    let met = met.unwrap() as f64 / STEPS as f64;
    println!("{count} nodes: met in {met} intervals, and then at {steady:.3?} of the limit");
    assert!(steady[0] >= 0.93, "{steady:?}");
    assert!(nodes.iter().all(|node| node.cap((end / STEPS) as f64) == TERMS.fallback.0));
}

#[test]
fn a_site_of_300_nodes_settles_and_stays_under_its_limit() {
    settles(300);
}

#[test]
#[ignore = "long"]
fn a_site_of_10_000_nodes_settles_and_stays_under_its_limit() {
    settles(10_000);
}
