//! What `seeker pods` last said stands in its way.

use std::time::{Duration, Instant};

/// It reports every 5 s, and gives the API server a minute to answer.
const SILENCE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct PodReport(Option<(Instant, Vec<String>)>);

impl PodReport {
    pub fn new(problems: Vec<String>) -> Self {
        Self(Some((Instant::now(), problems)))
    }

    pub fn problems(&self) -> Vec<String> {
        let ended = "`seeker pods` has stopped, so new pods' annotations do not apply; see its container's log";
        match &self.0 {
            Some((at, _)) if at.elapsed() > SILENCE => vec![ended.into()],
            Some((_, problems)) => problems.clone(),
            None => Vec::new(),
        }
    }
}
