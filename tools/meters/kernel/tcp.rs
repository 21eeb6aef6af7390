//! The byte counts of open TCP sockets, through `NETLINK_SOCK_DIAG`.

use std::io;
use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use nix::sys::socket::{recv, send, socket};

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
/// All but listeners and the stubs of closed or half-open connections.
const STATES: u32 = !(1 << 10 | 1 << 6 | 1 << 3 | 1 << 12);

// Sizes and offsets in nlmsghdr, inet_diag_req_v2, inet_diag_msg and tcp_info.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const MESSAGE: usize = 72;
const COOKIE_AT: usize = 44;
const INODE_AT: usize = 68;
const ACKED_AT: usize = 120;
const RECEIVED_AT: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TcpSocket {
    /// Never reused.
    pub cookie: u64,
    /// Zero once its owner has closed it.
    pub inode: u32,
    pub sent: u64,
    pub received: u64,
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn request(family: libc::c_int) -> Vec<u8> {
    let mut bytes = ((HEADER + REQUEST) as u32).to_ne_bytes().to_vec();
    bytes.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    bytes.extend(((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    bytes.resize(HEADER, 0);
    bytes.extend([family as u8, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0]);
    bytes.extend(STATES.to_ne_bytes());
    bytes.resize(HEADER + REQUEST, 0);
    bytes
}

fn parse_socket(message: &[u8]) -> Option<TcpSocket> {
    let mut attribute = message.get(MESSAGE..)?;
    while u16::from_ne_bytes(at(attribute, 2)?) != INET_DIAG_INFO {
        let length = usize::from(u16::from_ne_bytes(at(attribute, 0)?));
        attribute = attribute.get(length.next_multiple_of(4).max(4)..)?;
    }
    let info = attribute.get(4..)?;
    Some(TcpSocket {
        cookie: u64::from_ne_bytes(at(message, COOKIE_AT)?),
        inode: u32::from_ne_bytes(at(message, INODE_AT)?),
        sent: u64::from_ne_bytes(at(info, ACKED_AT)?),
        received: u64::from_ne_bytes(at(info, RECEIVED_AT)?),
    })
}

/// Takes one message off `packet`, as its type and its body.
fn next_message<'a>(packet: &mut &'a [u8]) -> Option<(libc::c_int, &'a [u8])> {
    let length = u32::from_ne_bytes(at(packet, 0)?) as usize;
    let message = (u16::from_ne_bytes(at(packet, 4)?).into(), packet.get(HEADER..length)?);
    *packet = packet.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(message)
}

fn dump(family: libc::c_int, sockets: &mut Vec<TcpSocket>) -> io::Result<()> {
    let (kind, protocol) = (SockType::Datagram, SockProtocol::NetlinkSockDiag);
    let netlink = socket(AddressFamily::Netlink, kind, SockFlag::SOCK_CLOEXEC, protocol)?;
    send(netlink.as_raw_fd(), &request(family), MsgFlags::empty())?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = recv(netlink.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        let mut packet = &buffer[..length];
        while let Some((kind, body)) = next_message(&mut packet) {
            if let libc::NLMSG_DONE | libc::NLMSG_ERROR = kind {
                return match at(body, 0).map_or(0, i32::from_ne_bytes) {
                    0 => Ok(()),
                    error => Err(io::Error::from_raw_os_error(-error)),
                };
            }
            sockets.extend(parse_socket(body));
        }
    }
}

/// The connections of this network namespace.
pub fn tcp_sockets() -> io::Result<Vec<TcpSocket>> {
    let mut sockets = Vec::new();
    dump(libc::AF_INET, &mut sockets)?;
    dump(libc::AF_INET6, &mut sockets)?;
    Ok(sockets)
}
