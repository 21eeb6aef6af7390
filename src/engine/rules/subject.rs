//! What a rule applies to, in one spelling.

use std::fmt;

use super::pattern::is_pattern;
use crate::recorder::escaped;

pub const MAX_RULES: usize = 65_536;
/// Patterns are tried one by one, where a plain name is looked up.
pub const MAX_PATTERNS: usize = 1024;
/// The kernel keeps only this many bytes of a program's name.
pub const PROGRAM_NAME_BYTES: usize = 15;
/// The kernel's `PATH_MAX`.
const MAX_NAME_BYTES: usize = 4096;
const CGROUP_MOUNT: [&str; 3] = ["sys", "fs", "cgroup"];
/// The types of systemd unit that have a cgroup, and those that have none.
const UNIT_TYPES: [&str; 6] = [".service", ".scope", ".slice", ".socket", ".mount", ".swap"];
const UNIT_TYPES_WITHOUT_CGROUP: [&str; 5] =
    [".timer", ".target", ".path", ".device", ".automount"];

/// What a rule applies to, as a user writes it. Each may be a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject<'a> {
    Program(&'a str),
    /// A cgroup and all below it.
    Cgroup(&'a str),
    /// A cgroup of that name, wherever it is, and all below it. `nginx` means `nginx.service`.
    Unit(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Unit,
    Cgroup,
    Program,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unit => "unit",
            Self::Cgroup => "cgroup",
            Self::Program => "program",
        })
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RuleError {
    #[error(
        "this is past the limit of {MAX_RULES} budgets; use a pattern, or a cgroup that holds several"
    )]
    TooMany,
    #[error("this is past the limit of {MAX_PATTERNS} budgets with patterns; merge some")]
    TooManyPatterns,
    #[error("the name is longer than the limit of {MAX_NAME_BYTES} bytes")]
    TooLong,
    #[error("{0}")]
    CannotMatch(String),
}

/// A subject as the kernel would name it. Two that mean the same are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// The root cgroup's is empty.
    pub(super) name: Vec<u8>,
}

impl Key {
    /// Its name, escaped for display.
    pub fn name(&self) -> String {
        if self.name.is_empty() { "/".into() } else { escaped(&self.name) }
    }

    /// Its name, as a [`Subject`] would give it.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.name).into_owned()
    }

    pub fn is_pattern(&self) -> bool {
        is_pattern(&self.name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} \"{}\"", self.kind, self.name())
    }
}

/// Whether a cgroup's last part is named as a systemd unit is.
pub fn is_unit(name: &str) -> bool {
    UNIT_TYPES.iter().any(|ending| name.ends_with(ending))
}

impl Subject<'_> {
    /// Refuses a name that nothing could ever have.
    pub fn key(self) -> Result<Key, RuleError> {
        let (Self::Program(text) | Self::Cgroup(text) | Self::Unit(text)) = self;
        if text.len() > MAX_NAME_BYTES {
            return Err(RuleError::TooLong);
        }
        let (kind, name) = match self {
            Self::Program(name) => (Kind::Program, program(name)),
            Self::Cgroup(path) => (Kind::Cgroup, cgroup(path)),
            Self::Unit(name) => (Kind::Unit, unit(name)),
        };
        Ok(Key { kind, name: name.map_err(RuleError::CannotMatch)? })
    }
}

fn program(name: &str) -> Result<Vec<u8>, String> {
    // A slash alone makes no path: the kernel's threads have names such as `ksoftirqd/0`.
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| name.starts_with(start));
    if is_path || name.contains("bin/") {
        let file = name.rsplit('/').next().unwrap_or_default();
        return Err(format!(
            "a program is known by its process name, not its path; write {file:?}"
        ));
    }
    if is_unit(name) {
        return Err("this is a systemd unit, not a program; move it under [budgets.unit]".into());
    }
    if name.is_empty() {
        return Err("the name is empty; write the one that `ps -e` shows".into());
    }
    let bytes = name.as_bytes();
    let kept = &bytes[..bytes.len().min(PROGRAM_NAME_BYTES)];
    if !is_pattern(kept) {
        return Ok(kept.into());
    }
    if bytes.iter().filter(|&&byte| byte != b'*').count() > PROGRAM_NAME_BYTES {
        return Err(format!(
            "the kernel keeps only {PROGRAM_NAME_BYTES} bytes of a name; shorten the pattern"
        ));
    }
    Ok(bytes.into())
}

fn cgroup(path: &str) -> Result<Vec<u8>, String> {
    let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    let parts = parts.strip_prefix(&CGROUP_MOUNT).unwrap_or(&parts);
    // Seen from a cgroup namespace, the kernel's own paths may start with `..`.
    if parts.iter().skip_while(|&&part| part == "..").any(|&part| part == "..") {
        return Err("write the path without \"..\", as /proc/PID/cgroup shows it".into());
    }
    Ok(parts.iter().flat_map(|part| ["/", part]).collect::<String>().into_bytes())
}

fn unit(name: &str) -> Result<Vec<u8>, String> {
    if name.contains('/') {
        return Err("a unit's name has no slash; put a path under [budgets.cgroup]".into());
    }
    if name.is_empty() || UNIT_TYPES_WITHOUT_CGROUP.iter().any(|ending| name.ends_with(ending)) {
        return Err("this names no unit that has processes; name a service, scope or slice".into());
    }
    let ending = if is_unit(name) || name.ends_with(".*") { "" } else { ".service" };
    // A template never runs, so it stands for its instances.
    Ok(format!("{name}{ending}").replace("@.", "@*.").into_bytes())
}
