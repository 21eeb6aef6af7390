//! Which process started an MPI job's ranks on this node.
//!
//! That need not be a rank's parent: a script or a container's starter may stand between them.

use seeker_core::Tid;

use crate::procfs::{self, Stat};

/// More wrappers than anyone stacks.
const MOST_WRAPPERS: usize = 8;

/// Open MPI, Hydra and Slurm put what they start in a process group other than their own, and a
/// wrapper stays in that group. A launcher that does not is known by its several like children.
pub fn of(rank: Tid) -> Option<Tid> {
    let mut child = Stat::of_thread(rank)?;
    for _ in 0..MOST_WRAPPERS {
        let is_alike = |&other: &Tid| procfs::name(other).as_ref() == Some(&child.name);
        let wrapper = Stat::of_thread(child.parent).filter(|parent| {
            parent.group == child.group
                && procfs::children(child.parent).filter(is_alike).nth(1).is_none()
        });
        let Some(wrapper) = wrapper else { break };
        child = wrapper;
    }
    Some(child.parent)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn ranks_behind_wrappers_have_the_launcher_that_started_those() {
        // A rank prints its id, and lives until its input ends.
        let rank = "sh -c 'echo $$; read line' <&3";
        let wrapped = format!("(({rank}; :) | cat; :)");
        for (case, script) in [
            ("no wrapper", format!("{rank} & {rank} & wait")),
            ("wrappers in the launcher's group", format!("{wrapped} & {wrapped} & wait")),
            ("one rank, in a group of its own", r#"setsid sh -c "$0; :" & wait"#.into()),
        ] {
            let mut launcher = Command::new("sh");
            launcher.args(["-c", &format!("exec 3<&0; {script}"), rank]).process_group(0);
            let mut launcher =
                launcher.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let ids = BufReader::new(launcher.stdout.take().unwrap()).lines();
            let ids = ids.take(script.matches(" & ").count());
            let ranks: Vec<_> = ids.map(|id| Tid(id.unwrap().parse().unwrap())).collect();
            for rank in ranks {
                assert_eq!(of(rank), Some(Tid(launcher.id())), "{case}");
            }
            launcher.wait().unwrap();
        }
    }
}
