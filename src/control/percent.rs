//! Budgets are typed in percent, though JSON gives them as fractions.

use seeker_core::Slowdown;

/// The budget of a rule: `5%`, or `5% latency` for a latency budget.
pub fn parse_budget(text: &str) -> Result<Slowdown, String> {
    let text = text.trim().to_ascii_lowercase();
    let percentage = text.strip_suffix("latency").or(text.strip_prefix("latency"));
    match percentage.unwrap_or(&text).parse::<Slowdown>() {
        Ok(budget) => Ok(budget.with_latency(percentage.is_some())),
        Err(why) => Err(format!("{why}; for a latency budget, write \"5% latency\"")),
    }
}

/// A warning for a budget such as `0.05`, which may have been meant as 5 %.
pub fn fraction_warning(text: &str) -> Option<String> {
    let text = text.trim().trim_end_matches("latency").trim_start_matches("latency");
    let number = text.trim().parse().ok().filter(|&number: &f64| 0.0 < number && number < 1.0)?;
    let (taken, meant) = (text.parse::<Slowdown>().ok()?, Slowdown::try_from(number).ok()?);
    Some(format!(
        "a budget of {number} means {taken}; write {meant} if you meant that, \
         or {taken} to silence this warning"
    ))
}

#[test]
fn a_budget_reads_back_as_it_is_shown() {
    let shown = |text| parse_budget(text).map(|budget| budget.to_string()).ok();
    for (text, want) in [
        ("5", Some("5%")),
        ("2.5% latency", Some("2.5% latency")),
        (" Latency 5 % ", Some("5% latency")),
        ("0% latency", Some("0%")),
        ("latency", None),
        ("5ms latency", None),
    ] {
        assert_eq!(shown(text).as_deref(), want, "{text:?}");
    }
}

#[test]
fn only_a_bare_number_below_one_is_warned_of() {
    assert!(fraction_warning("0.05").unwrap().contains("means 0.05%; write 5%"));
    assert_eq!(["0.05%", "0", "1", "5"].map(fraction_warning), [None, None, None, None]);
}
