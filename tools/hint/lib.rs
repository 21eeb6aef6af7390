//! The C library behind `state_recommendations.h`, which documents the calls.
//!
//! A call keeps no state, takes no lock and allocates nothing, so it is safe in any thread and in
//! a child after `fork`. It sends one line on a connection of its own, and waits for no reply.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_long};
use std::io::{Cursor, Error, Result, Write};

#[unsafe(no_mangle)]
pub extern "C" fn low_freq() -> c_int {
    hint(r#""low""#)
}

#[unsafe(no_mangle)]
pub extern "C" fn mid_freq() -> c_int {
    hint(r#""mid""#)
}

#[unsafe(no_mangle)]
pub extern "C" fn high_freq() -> c_int {
    hint(r#""high""#)
}

#[unsafe(no_mangle)]
pub extern "C" fn continue_dynamically() -> c_int {
    hint("null")
}

#[unsafe(no_mangle)]
pub extern "C" fn ignore_task() -> c_int {
    hint(r#""ignore""#)
}

fn hint(json: &str) -> c_int {
    let Err(error) = send(json) else { return 0 };
    // SAFETY: libc returns the address of this thread's errno, which lives as long as the thread.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) };
    -1
}

fn send(json: &str) -> Result<()> {
    let address = address()?;
    let mut line = Cursor::new([0; 64]);
    // SAFETY: gettid takes no arguments.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) };
    writeln!(line, r#"{{"command":"hint","tid":{tid},"hint":{json}}}"#)?;
    let line = &line.get_ref()[..line.position() as usize];

    let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
    // libc's wrappers of connect, send and close are points at which a thread can be cancelled,
    // which must not happen inside Rust code. Hence the bare system calls.
    // SAFETY: each pointer is to a live local of the length passed with it, or is null with a
    // length of 0. The descriptor is this call's own, and is closed once.
    unsafe {
        let socket = checked(libc::socket(libc::AF_UNIX, kind, 0).into())?;
        let (flags, nowhere) = (c_long::from(libc::MSG_NOSIGNAL), std::ptr::null::<u8>());
        let sent = checked(libc::syscall(
            libc::SYS_connect,
            socket,
            &raw const address,
            size_of_val(&address),
        ))
        .and_then(|_| {
            checked(libc::syscall(
                libc::SYS_sendto,
                socket,
                line.as_ptr(),
                line.len(),
                flags,
                nowhere,
                0usize,
            ))
        });
        libc::syscall(libc::SYS_close, socket);
        sent.map(drop)
    }
}

fn checked(result: c_long) -> Result<c_long> {
    if result < 0 { Err(Error::last_os_error()) } else { Ok(result) }
}

fn address() -> Result<libc::sockaddr_un> {
    // `std::env` takes a lock, which another thread may have held at a fork.
    // SAFETY: the name ends in a NUL, and so does a value. As with any use of getenv, the program
    // must not change its environment meanwhile.
    let chosen = unsafe {
        let value = libc::getenv(c"SEEKER_RUNTIME_DIR".as_ptr());
        let setuid = libc::getauxval(libc::AT_SECURE) != 0;
        if value.is_null() || setuid { &[] } else { CStr::from_ptr(value).to_bytes() }
    };
    let folder = if chosen.is_empty() { b"/run/seeker" } else { chosen };
    let path = folder.iter().chain(b"/control.sock");
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    if path.clone().count() >= address.sun_path.len() {
        return Err(Error::from_raw_os_error(libc::ENAMETOOLONG));
    }
    address.sun_path.iter_mut().zip(path).for_each(|(slot, &byte)| *slot = byte as _);
    Ok(address)
}
