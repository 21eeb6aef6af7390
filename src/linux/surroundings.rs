//! What a container or a hardened `/proc` keeps from seeker. The kernel reports none of it as an error.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::problem::{Problem, Severity};
use crate::sysfs::CPU_DIR;

/// The inodes of the initial namespaces, which the kernel fixes.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;
const HOST_CGROUP_NAMESPACE: u64 = 0xEFFF_FFFB;
/// The files as the machine's own programs see them. Following it takes `CAP_SYS_PTRACE`.
pub(crate) const HOST_ROOT: &str = "/proc/1/root";

fn has_own(namespace: &str, hosts: u64) -> bool {
    Path::new("/proc/self/ns").join(namespace).metadata().is_ok_and(|facts| facts.ino() != hosts)
}

pub(crate) fn own_process_ids() -> Option<Problem> {
    has_own("pid", HOST_PID_NAMESPACE).then(|| {
        Problem::new(
            Severity::Fatal,
            "this is a container with its own process ids, so the machine's tasks are hidden",
            "run it on the host, or share the host's ids (`--pid=host`, `hostPID: true`)",
        )
    })
}

pub(crate) fn own_cgroup_paths() -> Option<Problem> {
    has_own("cgroup", HOST_CGROUP_NAMESPACE).then(|| {
        Problem::new(
            Severity::Warning,
            "this is a container with its own cgroup paths, so budgets for the machine's cgroups do not apply",
            "share the host's paths (`--cgroupns=host`, or a privileged pod)",
        )
    })
}

/// Each network namespace mounts a sysfs of its own, and inotify hears only the writes through that.
pub(crate) fn own_sysfs() -> Option<Problem> {
    let device = |root: &str| Some(Path::new(root).join(CPU_DIR).metadata().ok()?.dev());
    (device("/")? != device(HOST_ROOT)?).then(|| {
        Problem::new(
            Severity::Warning,
            "this container has a /sys of its own, so seeker cannot hear the machine's programs set \
             CPU speeds, and may overwrite their caps",
            format!("mount the host's /{CPU_DIR} there, as the shipped seeker.yaml does"),
        )
    })
}

/// Under `hidepid`, a thread sees only the tasks that it could trace, and process 1 is the least
/// likely to be among them.
pub(crate) fn tasks_are_hidden() -> bool {
    !Path::new("/proc/1/stat").exists()
}

pub(crate) fn hidden_tasks() -> Option<Problem> {
    tasks_are_hidden().then(|| {
        Problem::new(
            Severity::Warning,
            "/proc is mounted with hidepid, so other users' tasks are unseen and their budgets and \
             hints may not apply",
            "run as root with CAP_SYS_PTRACE, and restart a seekerd that is older than that mount",
        )
    })
}
