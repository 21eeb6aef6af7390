//! What a reload takes away from anyone's protection.

use seeker_core::{Slowdown, Watts};
use seeker_engine::Rules;

use crate::options::Settings;

const MOST_NAMED: usize = 10;

fn change(before: Slowdown, now: Slowdown) -> String {
    let verb = if now.fraction() > before.fraction() { "rises" } else { "changes" };
    format!("{verb} from {before} to {now}")
}

/// Each change from `old` to `new` that may let some task be slowed more, in words. So is a
/// stricter rule that does not take effect, because of one that is `ordered`.
pub fn loosened(
    old: &Settings,
    new: &Settings,
    ordered: &Rules,
    ordered_cap: Option<Watts>,
) -> Vec<String> {
    let (before, now) = match (old.policy.max_slowdown(), new.policy.max_slowdown()) {
        (None, _) => return Vec::new(),
        (Some(_), None) => {
            return vec!["the classic policy has no budgets, so any task may be slowed".into()];
        }
        (Some(before), Some(now)) => (before, now),
    };
    let mut changes = Vec::new();
    if now.is_looser_than(before) {
        let option = if before.is_latency() { "max-latency" } else { "max-slowdown" };
        changes.push(format!("{option} {}", change(before, now)));
    }
    let caps = [old, new].map(|settings| ordered_cap.or(settings.policy.power_cap()));
    if let Some(cap) = caps[1].filter(|&cap| caps[0].is_none_or(|before| cap < before)) {
        changes.push(format!("a power cap of {} W wins over the budgets", cap.0));
    }
    if old.no_hints && !new.no_hints {
        changes.push("hints may overrule budgets again".into());
    }
    for rule in old.rules.iter() {
        let (key, before) = (&rule.key, rule.budget);
        match new.rules.get(key) {
            None => changes.push(format!("{key} loses its budget of {before}")),
            Some(now) if now.is_looser_than(before) => {
                changes.push(format!("{key} {}", change(before, now)))
            }
            Some(_) => {}
        }
    }
    // A new rule may lie inside any old one, and the nearest wins.
    let budgets = old.rules.iter().map(|rule| rule.budget);
    let strictest = budgets.fold(before, Slowdown::and);
    for rule in new.rules.iter() {
        let (key, now, before) = (&rule.key, rule.budget, old.rules.get(&rule.key));
        if before.is_none() && now.is_looser_than(strictest) {
            changes.push(format!("{key} gets a budget of {now}"));
        }
        if let Some(order) =
            ordered.get(key).filter(|&order| order.is_looser_than(now) && before != Some(now))
        {
            changes.push(format!("{key} stays at {order} until `seeker budget --clear`"));
        }
    }
    if changes.len() > MOST_NAMED {
        let more = changes.drain(MOST_NAMED..).count();
        changes.push(format!("and {more} more"));
    }
    changes
}
