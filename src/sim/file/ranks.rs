//! A task's `ranks` table.

use serde::Deserialize;
use toml::Spanned;

use super::{Fault, Number, optional, require, within};
use crate::Ranks;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RanksTable {
    #[serde(default)]
    loads: Vec<Number>,
    shift_passes: Option<Spanned<u64>>,
    neighbours: Option<bool>,
    spin_ipc: Option<Number>,
    runtime_cycles: Option<Number>,
    known_runtime: Option<bool>,
}

pub(super) fn ranks(table: Option<&Spanned<RanksTable>>, barrier: bool) -> Result<Ranks, Fault> {
    let plain = Ranks::default();
    let Some(table) = table else { return Ok(plain) };
    require(barrier, table, "ranks needs barrier = true")?;
    let table = table.get_ref();
    if let Some(passes) = &table.shift_passes {
        require(*passes.get_ref() > 0, passes, "shift_passes must be at least 1")?;
    }
    let loads = table.loads.iter().map(|load| within("a load", load, 0.01..=100.0));
    let runtime_cycles = optional("runtime_cycles", &table.runtime_cycles, 0.0..=1e12)?;
    Ok(Ranks {
        loads: loads.collect::<Result<_, _>>()?,
        shift_passes: table.shift_passes.as_ref().map(|passes| *passes.get_ref()),
        neighbours: table.neighbours.unwrap_or(plain.neighbours),
        spin_ipc: optional("spin_ipc", &table.spin_ipc, 0.01..=8.0)?.unwrap_or(plain.spin_ipc),
        runtime_cycles: runtime_cycles.unwrap_or(plain.runtime_cycles),
        known_runtime: table.known_runtime.unwrap_or(plain.known_runtime),
    })
}
