//! Spin loops: those that store nothing and carry nothing from one turn to the next, but for a
//! count of their turns. Only another thread or the clock can end such a loop.

use super::{Code, FLAGS, Instruction, Kind, Registers};

/// OpenBLAS's on Arm is the longest seen, with 20.
const LONGEST_LOOP: usize = 32;
/// Bounds the search, in code that branches at every step.
const MOST_STEPS: usize = 512;
/// A compiler aligns code with fewer, so this many are a delay that was meant.
const DELAYING_NOPS: usize = 4;

/// The instructions of a spin loop that holds `address`.
pub fn spin_through(code: &Code, address: u64) -> Option<Vec<Instruction>> {
    let mut path: Vec<Instruction> = Vec::new();
    // Each place to go on from, with the length of the path that leads there.
    let mut leads = vec![(address, 0)];
    for _ in 0..MOST_STEPS {
        let (at, length) = leads.pop()?;
        path.truncate(length);
        if at == address && length > 0 && is_spin(code, &path) {
            return Some(path);
        }
        let is_new = length < LONGEST_LOOP && path.iter().all(|earlier| earlier.address != at);
        let Some(instruction) = is_new.then(|| code.at(at)).flatten() else { continue };
        if !matches!(instruction.kind, Kind::SystemCall | Kind::Vector | Kind::Other) {
            path.push(instruction);
            leads.extend(instruction.successors().map(|to| (to, length + 1)));
        }
    }
    None
}

/// The registers whose values come from each source.
#[derive(Clone, Copy, Default)]
struct Sources {
    earlier_turns: Registers,
    memory: Registers,
    clock: Registers,
}

impl Sources {
    fn run(&mut self, &Instruction { kind, reads, writes, .. }: &Instruction) {
        let pass_on = |from: &mut Registers, is_source: bool| {
            *from = if is_source || *from & reads != 0 { *from | writes } else { *from & !writes };
        };
        pass_on(&mut self.earlier_turns, false);
        pass_on(&mut self.memory, matches!(kind, Kind::Load(_)));
        pass_on(&mut self.clock, kind == Kind::Clock);
    }
}

fn is_spin(code: &Code, turn: &[Instruction]) -> bool {
    // A value that is made afresh has lost its history within two turns, wherever they begin.
    let earlier_turns = turn.iter().fold(0, |all, instruction| all | instruction.writes);
    let mut from = Sources { earlier_turns, ..Sources::default() };
    turn.iter().chain(turn).for_each(|instruction| from.run(instruction));

    let (mut counters, mut is_bounded, mut polls): (Registers, _, _) = (0, false, false);
    for instruction @ &Instruction { kind, reads, writes, .. } in turn {
        let is_carried = reads & from.earlier_turns != 0;
        match kind {
            Kind::Load(address) if address & (from.earlier_turns | from.clock) != 0 => {
                return false;
            }
            Kind::Branch(_) if is_carried => is_bounded = true,
            Kind::Branch(_) => polls |= reads & from.memory != 0 && reads & from.clock == 0,
            Kind::Count if is_carried => counters |= writes & !FLAGS,
            _ if is_carried && writes & !FLAGS != 0 => return false,
            _ => {}
        }
        from.run(instruction);
    }
    // A count that does not end the loop is its result.
    if counters.count_ones() > u32::from(is_bounded) || skips_work(code, turn, counters) {
        return false;
    }
    let number_of = |is: fn(Kind) -> bool| turn.iter().filter(|it| is(it.kind)).count();
    if number_of(|kind| matches!(kind, Kind::Load(_))) == 0 {
        return number_of(|kind| matches!(kind, Kind::Pause | Kind::Hint)) > 0;
    }
    // One look at a free lock may miss the cache, and that is work. So a loop that follows a pointer
    // must show that it expects many turns.
    let is_patient = is_bounded
        || number_of(|kind| kind == Kind::Clock) > 0
        || number_of(|kind| kind == Kind::Nop) >= DELAYING_NOPS;
    polls && (is_patient || number_of(|kind| matches!(kind, Kind::Load(1..))) == 0)
}

/// Whether the turn is only the way round some work, as in `for (…) if (wanted) work();`. Then it
/// has a gap, or a way out comes back with the count of turns intact.
fn skips_work(code: &Code, turn: &[Instruction], counter: Registers) -> bool {
    let is_in_turn = |at: u64| turn.iter().any(|instruction| instruction.address == at);
    if turn.iter().filter(|instruction| !is_in_turn(instruction.next)).count() > 1 {
        return true;
    }
    let exits = turn.iter().flat_map(Instruction::successors).filter(|&at| !is_in_turn(at));
    let (mut leads, mut seen) = (Vec::from_iter(exits.filter(|_| counter != 0)), Vec::new());
    while let Some(at) = leads.pop() {
        if is_in_turn(at) {
            return true;
        }
        let keeps_count = |it: &Instruction| it.writes & !it.reads & counter == 0;
        if !seen.contains(&at) {
            seen.push(at);
            leads.extend(code.at(at).filter(keeps_count).iter().flat_map(Instruction::successors));
        }
    }
    false
}
