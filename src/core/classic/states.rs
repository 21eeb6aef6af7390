//! Which frequency each state stands for.

use super::Settings;
use crate::{Domain, Khz, SettingsError, State, Topology};

/// Every domain has the same number of states, so that one list of options fits them all.
pub(super) struct States {
    pub count: usize,
    /// Per domain, per state.
    pub frequencies: Vec<Vec<Khz>>,
}

impl States {
    pub fn new(settings: &Settings, topology: &Topology) -> Result<Self, SettingsError> {
        let longest = topology.domains().iter().map(|domain| domain.steps.len()).max();
        let offered = settings.states.min(longest.unwrap_or(usize::MAX));
        let mut kept =
            settings.allowed_states.clone().unwrap_or_else(|| (0..offered).map(State).collect());
        kept.sort_unstable();
        kept.dedup();
        within("--allowed-states", &kept, offered, "")?;

        let note = match settings.allowed_states {
            Some(_) => " (--allowed-states renumbers them from 0)",
            None => "",
        };
        within("--base-state", &[settings.base_state], kept.len(), note)?;
        within("--init-layout", settings.init_layout.as_deref().unwrap_or(&[]), kept.len(), note)?;

        let of = |domain: &Domain| {
            let all = spread(&domain.steps, offered);
            kept.iter().map(|state| all[state.0]).collect()
        };
        Ok(Self { count: kept.len(), frequencies: topology.domains().iter().map(of).collect() })
    }

    /// Where a domain starts: at the fastest state that the layout gives any of its CPUs.
    pub fn initial(&self, settings: &Settings, domain: &Domain) -> State {
        let Some(layout) = &settings.init_layout else { return State(self.count - 1) };
        let listed = domain.cpus.iter().filter_map(|cpu| layout.get(cpu.index()));
        listed.max().copied().unwrap_or_default()
    }
}

fn within(option: &str, states: &[State], count: usize, note: &str) -> Result<(), SettingsError> {
    match states.iter().find(|state| state.0 >= count) {
        None => Ok(()),
        Some(State(bad)) => Err(SettingsError(format!(
            "{option} names state {bad}, but the states are from 0 to {}{note}",
            count - 1
        ))),
    }
}

/// `count` of the rising `steps`, from the first to the last, as evenly spaced as they allow.
/// A step is repeated only if there are too few.
fn spread(steps: &[Khz], count: usize) -> Vec<Khz> {
    let (last, gaps) = (steps.len() - 1, count - 1);
    if steps.len() <= count {
        return (0..count).map(|state| steps[(state * last).div_ceil(gaps.max(1))]).collect();
    }
    let (slowest, range) = (u64::from(steps[0].0), u64::from(steps[last].0 - steps[0].0));
    let mut unused = 0;
    let snap = |state: usize| {
        let ideal = slowest + range * state as u64 / gaps as u64;
        // Leave a step for each state still to come. The faster step wins a tie.
        let choices = (unused..=last - (gaps - state)).rev();
        let nearest = choices.min_by_key(|&step| u64::from(steps[step].0).abs_diff(ideal));
        let step = nearest.unwrap_or(last);
        unused = step + 1;
        steps[step]
    };
    (0..count).map(snap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_span_the_table_and_differ_where_they_can() {
        for (case, steps, count, want) in [
            ("whole", &[11, 14, 17, 20, 22][..], 5, &[11, 14, 17, 20, 22][..]),
            ("even", &[8, 10, 12, 14, 16, 18, 20, 22, 24], 3, &[8, 16, 24]),
            ("bunched at the top", &[4, 30, 31, 32, 33, 34], 5, &[4, 30, 31, 32, 34]),
            ("bunched at the bottom", &[4, 5, 6, 7, 8, 40], 5, &[4, 6, 7, 8, 40]),
            ("a short table beside a long one", &[5, 9], 3, &[5, 9, 9]),
            ("one step", &[7], 1, &[7]),
        ] {
            let khz = |list: &[u32]| list.iter().copied().map(Khz).collect::<Vec<_>>();
            assert_eq!(spread(&khz(steps), count), khz(want), "{case}");
        }
    }
}
