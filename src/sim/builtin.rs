//! The scenarios that need no file.

const LAMMPS: &str = include_str!("scenarios/lammps/machine.toml");
const THESIS_MACHINE: &str = include_str!("scenarios/thesis/machine.toml");

/// Each is the parts of one TOML text.
const BUILT_IN: [(&str, &[&str]); 15] = [
    ("mixed", &[include_str!("scenarios/mixed.toml")]),
    ("server", &[include_str!("scenarios/server.toml")]),
    ("laptop", &[include_str!("scenarios/laptop.toml")]),
    ("build", &[include_str!("scenarios/build.toml")]),
    ("hpc", &[include_str!("scenarios/hpc.toml")]),
    ("lammps-balanced", &[LAMMPS, include_str!("scenarios/lammps/balanced.toml")]),
    ("lammps-unequal", &[LAMMPS, include_str!("scenarios/lammps/unequal.toml")]),
    ("lammps-moving", &[LAMMPS, include_str!("scenarios/lammps/moving.toml")]),
    ("services", &[include_str!("scenarios/services.toml")]),
    ("thesis-low", &[THESIS_MACHINE, LOW, LOW_TOO]),
    ("thesis-high", &[THESIS_MACHINE, HIGH, HIGH_TOO]),
    ("thesis-low-high", &[THESIS_MACHINE, LOW, HIGH]),
    ("thesis-phigh-plow", &[THESIS_MACHINE, PHASED_HIGH, PHASED_LOW]),
    ("thesis-plow-high", &[THESIS_MACHINE, PHASED_LOW, HIGH]),
    ("thesis-plow-low", &[THESIS_MACHINE, PHASED_LOW, LOW]),
];

const LOW: &str = include_str!("scenarios/thesis/low.toml");
const LOW_TOO: &str = include_str!("scenarios/thesis/low-too.toml");
const HIGH: &str = include_str!("scenarios/thesis/high.toml");
const HIGH_TOO: &str = include_str!("scenarios/thesis/high-too.toml");
const PHASED_LOW: &str = include_str!("scenarios/thesis/phased-low.toml");
const PHASED_HIGH: &str = include_str!("scenarios/thesis/phased-high.toml");

pub fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|&(name, _)| name)
}

pub fn text(name: &str) -> Option<String> {
    BUILT_IN.iter().find(|&&(known, _)| known == name).map(|(_, parts)| parts.concat())
}
