//! x86-64's instructions, as far as a spin loop's are concerned.

use iced_x86::{
    Decoder, DecoderOptions, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use super::{FLAGS, Instruction, Kind, Registers, Verdict};

fn bit(register: Register) -> Registers {
    if register.is_gpr() { 1 << register.full_register().number() } else { 0 }
}

fn of_call(number: u64) -> Verdict {
    match number.cast_signed() {
        libc::SYS_sched_yield => Verdict::Yield,
        libc::SYS_poll | libc::SYS_ppoll | libc::SYS_epoll_wait | libc::SYS_epoll_pwait => {
            Verdict::Poll
        }
        _ => Verdict::Work,
    }
}

fn kind(decoded: &iced_x86::Instruction, info: &InstructionInfo) -> Kind {
    use Mnemonic::*;
    let constant = decoded.try_immediate(1).ok();
    let simple = match decoded.mnemonic() {
        Pause | Tpause | Umwait | Mwaitx => return Kind::Pause,
        Nop => return Kind::Nop,
        Rdtsc | Rdtscp => return Kind::Clock,
        Syscall => return Kind::SystemCall,
        Jmp if decoded.op0_kind() == OpKind::NearBranch64 => {
            return Kind::Jump(decoded.near_branch_target());
        }
        Jmp | Ret => return Kind::Leave,
        _ if decoded.is_jcc_short_or_near() => return Kind::Branch(decoded.near_branch_target()),
        _ if info.used_registers().iter().any(|used| used.register().is_vector_register()) => {
            return Kind::Vector;
        }
        Mov if decoded.op0_register() == Register::EAX => {
            constant.map_or(Kind::Plain, |number| Kind::Number(of_call(number)))
        }
        Inc | Dec => Kind::Count,
        Add | Sub if constant.is_some() => Kind::Count,
        Mov | Movzx | Movsx | Movsxd | Cdqe | Lea | Cmp | Test | Bt | And | Or | Xor | Add
        | Sub | Shl | Shr | Sar | Lfence | Mfence => Kind::Plain,
        _ => return Kind::Other,
    };
    match info.used_memory() {
        [] => simple,
        [place] if place.access() == OpAccess::Read => {
            Kind::Load(bit(place.base()) | bit(place.index()))
        }
        _ => Kind::Other,
    }
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&decoded);
    let registers = |unless: OpAccess| {
        let used = info.used_registers().iter().filter(|used| used.access() != unless);
        used.fold(0, |all, used| all | bit(used.register()))
    };
    let flags = |used: u32| if used == 0 { 0 } else { FLAGS };
    Some(Instruction {
        address,
        next: decoded.next_ip(),
        kind: kind(&decoded, info),
        reads: registers(OpAccess::Write) | flags(decoded.rflags_read()),
        writes: registers(OpAccess::Read) | flags(decoded.rflags_modified()),
    })
}
