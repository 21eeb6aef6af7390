//! The whole corpus, against the committed baseline.

use seeker_scoreboard::{Board, Corpus, FAMILIES};

#[test]
#[ignore = "takes minutes"]
fn no_bound_is_broken_and_the_total_has_not_fallen() {
    if seeker_testkit::data("data").is_none() {
        return;
    }
    let board = Board::of(&Corpus::load().unwrap(), &FAMILIES, 0, 1.0, |_, _, _| {});
    let baseline = Board::baseline();
    println!("{}", board.table(Some(&baseline)));
    let total = &board.total;
    assert!(total.broke.len() * 500 <= total.runs && total.worst_excess <= 0.01);
    assert!(total.coverage() >= Some(0.92));
    for family in &board.families {
        assert!(
            family.score > -0.005 && family.coverage().is_none_or(|it| it >= 0.85),
            "{family:?}"
        );
    }
    // Any change to the policy moves every run, and the total by a few tenths of a point.
    assert!(total.share().unwrap() > baseline.total.share().unwrap() - 0.005);
}
