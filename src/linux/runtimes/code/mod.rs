//! What the code at a sampled address does: whether it can only be waiting.
//!
//! Calling work "waiting" is the dangerous error, so whatever is not understood is work.

#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64;
mod loops;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86_64;

/// The bytes that are read on each side of an address: twice the longest spin loop seen.
pub const REACH: u64 = 192;
/// x86's longest instruction. One of this many starting points is an instruction's first byte.
const LONGEST_INSTRUCTION: u64 = 15;

#[cfg(target_arch = "aarch64")]
const NATIVE: Decode = aarch64::decode;
#[cfg(target_arch = "x86_64")]
const NATIVE: Decode = x86_64::decode;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
const NATIVE: Decode = |_, _| None;

/// What a sample at an address was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Work,
    /// Work with vectors or floating point.
    Arithmetic,
    Spin,
    /// These two follow a system call, so they hold for the time in the kernel too.
    Yield,
    Poll,
}

/// A bit for each general register, and one for the flags.
type Registers = u64;
const FLAGS: Registers = 1 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// It takes long, and does nothing else.
    Pause,
    /// Spin loops use it as a pause, but it takes no time or has other uses.
    #[cfg_attr(not(target_arch = "aarch64"), allow(dead_code))]
    Hint,
    Nop,
    /// It reads the processor's clock.
    Clock,
    /// It reads memory, at an address made from these registers.
    Load(Registers),
    /// It adds a constant to a register.
    Count,
    /// Other quick work on general registers. Multiplying is not among it.
    Plain,
    /// It sets the number of a system call, which earns this verdict.
    Number(Verdict),
    SystemCall,
    Branch(u64),
    Jump(u64),
    /// A return, or a jump through a register.
    Leave,
    Vector,
    /// Anything else, such as a store or a call.
    Other,
}

#[derive(Clone, Copy)]
struct Instruction {
    address: u64,
    next: u64,
    kind: Kind,
    reads: Registers,
    writes: Registers,
}

impl Instruction {
    /// Where the program may go on.
    fn successors(&self) -> impl Iterator<Item = u64> + use<> {
        let both = match self.kind {
            Kind::Leave => [None, None],
            Kind::Jump(to) => [Some(to), None],
            Kind::Branch(to) => [Some(self.next), Some(to)],
            _ => [Some(self.next), None],
        };
        both.into_iter().flatten()
    }
}

/// Decodes the instruction that starts these bytes, which are at this address.
type Decode = fn(&[u8], u64) -> Option<Instruction>;

/// A stretch of a process's code.
pub struct Code<'a> {
    start: u64,
    bytes: &'a [u8],
    decode: Decode,
}

impl<'a> Code<'a> {
    pub fn new(start: u64, bytes: &'a [u8]) -> Self {
        Self { start, bytes, decode: NATIVE }
    }

    fn at(&self, address: u64) -> Option<Instruction> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        (self.decode)(self.bytes.get(offset..)?, address)
    }

    /// The two instructions before `address`, the nearer first. x86 cannot be read backwards, but
    /// a reading that starts amiss falls into step within a few instructions.
    fn before(&self, address: u64) -> [Option<Kind>; 2] {
        let read_from = |mut at: u64| {
            let mut last = [None; 2];
            while at < address {
                let instruction = self.at(at)?;
                (last, at) = ([Some(instruction.kind), last[0]], instruction.next);
            }
            (at == address).then_some(last)
        };
        (self.start..self.start + LONGEST_INSTRUCTION).find_map(read_from).unwrap_or_default()
    }

    /// The verdict on `address`, and in a spin loop on the loop's other addresses too.
    /// A sample gives the address after the instruction that took the time.
    pub fn judge(&self, address: u64) -> Vec<(u64, Verdict)> {
        if let Some(spin) = loops::spin_through(self, address) {
            return spin.iter().map(|instruction| (instruction.address, Verdict::Spin)).collect();
        }
        let verdict = match self.before(address) {
            [Some(Kind::Pause), _] => Verdict::Spin,
            [Some(Kind::SystemCall), Some(Kind::Number(verdict))] => verdict,
            [Some(Kind::Vector), _] => Verdict::Arithmetic,
            _ => Verdict::Work,
        };
        vec![(address, verdict)]
    }
}
