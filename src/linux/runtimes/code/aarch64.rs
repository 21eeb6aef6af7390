//! AArch64's instructions, as far as a spin loop's are concerned. The patterns are those of the
//! encoding index in Arm's reference manual.

use super::{FLAGS, Instruction, Kind, Registers, Verdict};

const LENGTH: u64 = 4;
/// It holds the number of a system call.
const X8: Registers = 1 << 8;

fn of_call(number: u32) -> Verdict {
    // As `asm-generic/unistd.h` numbers them, so that this is tested on any machine.
    const EPOLL_PWAIT: u32 = 22;
    const PPOLL: u32 = 73;
    const SCHED_YIELD: u32 = 124;
    match number {
        SCHED_YIELD => Verdict::Yield,
        EPOLL_PWAIT | PPOLL => Verdict::Poll,
        _ => Verdict::Work,
    }
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk().filter(|_| address.is_multiple_of(LENGTH))?);
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let field = |low: u32, bits: u32| (word >> low) & ((1 << bits) - 1);
    // Number 31 is zero or the stack pointer, and neither changes in a spin loop.
    let register = |low: u32| -> Registers { (1 << field(low, 5)) & !(1 << 31) };
    let (d, n, m) = (register(0), register(5), register(16));
    let target = |low: u32, bits: u32| {
        let words = (field(low, bits) << (32 - bits)).cast_signed() >> (32 - bits);
        address.wrapping_add_signed(4 * i64::from(words))
    };
    let flags_if = |sets: bool| if sets { FLAGS } else { 0 };
    let (sum, logic) = (d | flags_if(field(29, 1) == 1), d | flags_if(field(29, 2) == 3));
    let is_load = field(22, 2) != 0;
    let (kind, reads, writes) = match word {
        0xd503_201f => (Kind::Nop, 0, 0),
        // wfe
        0xd503_205f => (Kind::Pause, 0, 0),
        // yield, isb
        0xd503_203f | 0xd503_3fdf => (Kind::Hint, 0, 0),
        // svc #0
        0xd400_0001 => (Kind::SystemCall, 0, 0),
        // dmb
        _ if is(0xffff_f0ff, 0xd503_30bf) => (Kind::Plain, 0, 0),
        // mrs, from the generic timer
        _ if is(0xffff_ff00, 0xd53b_e000) => (Kind::Clock, 0, d),
        // br and ret
        _ if is(0xffbf_fc1f, 0xd61f_0000) => (Kind::Leave, 0, 0),
        // b, b.cond, cbz and cbnz, tbz and tbnz
        _ if is(0xfc00_0000, 0x1400_0000) => (Kind::Jump(target(0, 26)), 0, 0),
        _ if is(0xff00_0010, 0x5400_0000) => (Kind::Branch(target(5, 19)), FLAGS, 0),
        _ if is(0x7e00_0000, 0x3400_0000) => (Kind::Branch(target(5, 19)), d, 0),
        _ if is(0x7e00_0000, 0x3600_0000) => (Kind::Branch(target(5, 14)), d, 0),
        // ldr with a scaled offset, an unscaled one, or a register's; ldar and ldapr
        _ if is_load && is(0x3f00_0000, 0x3900_0000) => (Kind::Load(n), n, d),
        _ if is_load && is(0x3f20_0c00, 0x3800_0000) => (Kind::Load(n), n, d),
        _ if is_load && is(0x3f20_0c00, 0x3820_0800) => (Kind::Load(n | m), n | m, d),
        _ if is(0x3fff_fc00, 0x08df_fc00) || is(0x3fff_fc00, 0x38bf_c000) => (Kind::Load(n), n, d),
        // movz, adr and adrp
        _ if is(0x7fe0_0000, 0x5280_0000) && d == X8 => (Kind::Number(of_call(field(5, 16))), 0, d),
        _ if is(0x7f80_0000, 0x5280_0000) || is(0x1f00_0000, 0x1000_0000) => (Kind::Plain, 0, d),
        // add, sub and cmp, with a constant or a register
        _ if is(0x1f80_0000, 0x1100_0000) && d == n => (Kind::Count, n, sum),
        _ if is(0x1f80_0000, 0x1100_0000) => (Kind::Plain, n, sum),
        _ if is(0x1f00_0000, 0x0b00_0000) => (Kind::Plain, n | m, sum),
        // and, orr, eor and mov, likewise
        _ if is(0x1f80_0000, 0x1200_0000) => (Kind::Plain, n, logic),
        _ if is(0x1f00_0000, 0x0a00_0000) => (Kind::Plain, n | m, logic),
        // Shifts and extensions by a constant, shifts by a register, and clz
        _ if is(0x3f80_0000, 0x1300_0000) => (Kind::Plain, n, d),
        _ if is(0x7fe0_f000, 0x1ac0_2000) => (Kind::Plain, n | m, d),
        _ if is(0x7fff_fc00, 0x5ac0_1000) => (Kind::Plain, n, d),
        // Floating point and SIMD, and SVE
        _ if is(0x0e00_0000, 0x0e00_0000) || is(0x1e00_0000, 0x0400_0000) => (Kind::Vector, 0, 0),
        _ => (Kind::Other, 0, 0),
    };
    Some(Instruction { address, next: address + LENGTH, kind, reads, writes })
}
