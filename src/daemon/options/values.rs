//! Parsers for single values. Each error says what is allowed.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use seeker_core::{State, TimeRange};

const SMALLEST_LOG: u64 = 16 << 10;

pub fn whole<const LOW: u32, const HIGH: u32>(text: &str) -> Result<u32, String> {
    let number = text.trim().parse().ok().filter(|number| (LOW..=HIGH).contains(number));
    number.ok_or_else(|| format!("it must be a whole number from {LOW} to {HIGH}"))
}

pub fn millis<const LOW: u32, const HIGH: u32>(text: &str) -> Result<Duration, String> {
    let [shortest, longest, unit] = [LOW, HIGH, 1].map(|ms| Duration::from_millis(ms.into()));
    let time = TimeRange { shortest, longest, bare_unit: Some(unit) }.parse(text).ok();
    time.filter(|time| time.as_nanos().is_multiple_of(unit.as_nanos()))
        .ok_or_else(|| format!("it must be a whole number from {LOW} to {HIGH}, in milliseconds"))
}

pub fn state(text: &str) -> Result<State, String> {
    const HIGHEST: u32 = seeker_core::classic::MAX_STATES as u32 - 1;
    whole::<0, HIGHEST>(text).map(|state| State(state as usize))
}

pub fn bytes(text: &str) -> Result<u64, String> {
    let size = parse_size::Config::new().with_binary().parse_size(text.trim()).ok();
    size.filter(|&size| size >= SMALLEST_LOG)
        .ok_or_else(|| "it must be 16K or more, written like 64M or 1G".into())
}

/// The start of a library's file name. A path would not hold inside a container.
pub fn library(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
    let is_sound = name.chars().all(is_plain) && name.contains(|c: char| c.is_ascii_alphanumeric());
    (is_sound && name.len() <= 255).then(|| name.into()).ok_or_else(|| {
        "it must be the start of a file's name, with no folder or pattern, such as libqthread"
            .into()
    })
}

/// A bare port is on loopback, so that nothing is exposed by accident.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim().trim_start_matches(':').parse::<u16>().ok();
    let address = port
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|| text.trim().to_socket_addrs().ok()?.next());
    address.ok_or_else(|| {
        "it must be a port up to 65535, or an address and a port like 0.0.0.0:9847".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback() {
        for (text, want) in
            [("9847", "127.0.0.1:9847"), (":9847", "127.0.0.1:9847"), ("[::]:80", "[::]:80")]
        {
            assert_eq!(address(text).unwrap().to_string(), want);
        }
    }

    #[test]
    fn a_librarys_name_may_end_as_its_files_does() {
        assert!(library("libscipy_openblas64_").is_ok() && library("libstdc++").is_ok());
        assert!(["", "_", "/lib/libtbb", "libtbb*"].iter().all(|name| library(name).is_err()));
    }

    #[test]
    fn milliseconds_are_whole_and_may_have_a_unit() {
        for text in ["1000", " 1000ms ", "1000 ms", "1s"] {
            assert_eq!(millis::<1, 2000>(text), Ok(Duration::from_secs(1)), "{text}");
        }
        for text in ["0", "1.5", "1500us", "3s", "-1"] {
            assert!(millis::<1, 2000>(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_decimal_comma_is_refused_and_never_misread() {
        assert!(seeker_core::Watts::parse("2,5").is_err());
        assert!(millis::<1, 2000>("2,5").is_err() && bytes("2,5M").is_err());
    }
}
