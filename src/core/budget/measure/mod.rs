//! What the lifts show. All of it is the one [comparison](crate::comparison), at several lengths.

mod auditor;
mod correction;
mod late;
mod probe;
mod rank;

pub use self::auditor::Auditor;
pub use self::correction::Correction;
pub use self::late::{LongWindows, Part, revise_own};
pub use self::probe::{Meter, Window};
pub use self::rank::{Effort, Rank};
