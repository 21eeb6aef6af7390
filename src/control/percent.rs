//! Budgets are typed in percent, though JSON gives them as fractions.

use seeker_core::Slowdown;

/// A warning for a budget such as `0.05`, which may have been meant as 5 %.
pub fn fraction_warning(text: &str) -> Option<String> {
    let number = text.trim().parse().ok().filter(|&number: &f64| 0.0 < number && number < 1.0)?;
    let (taken, meant) = (text.parse::<Slowdown>().ok()?, Slowdown::try_from(number).ok()?);
    Some(format!(
        "a budget of {number} means {taken}; write {meant} if you meant that, \
         or {taken} to silence this warning"
    ))
}

#[test]
fn only_a_bare_number_below_one_is_warned_of() {
    assert!(fraction_warning("0.05").unwrap().contains("means 0.05%; write 5%"));
    assert_eq!(["0.05%", "0", "1", "5"].map(fraction_warning), [None, None, None, None]);
}
