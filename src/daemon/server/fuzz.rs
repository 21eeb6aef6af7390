//! What must hold for any bytes that a client sends. `fuzz/` runs these for long, and the tests briefly.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use seeker_control::server::Exchange;
use seeker_control::{MAX_REQUEST_BYTES, Request};
use seeker_engine::{Rules, Subject};

use super::{control, metrics};

/// Sends `bytes` in pieces. The server must answer once, as soon as a piece ends the request.
fn converse(bytes: &[u8], end: &'static [u8], answer: fn(&[u8]) -> Vec<u8>) {
    let bytes = &bytes[..bytes.len().min(MAX_REQUEST_BYTES)];
    let mut requests = Vec::new();
    let mut record = |_: &UnixStream, request: &[u8]| {
        requests.push(request.to_vec());
        answer(request)
    };
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    let mut client = Exchange::new(theirs, end);
    let mut sent = 0;
    let mut waits = true;
    for piece in bytes.chunks((1 + bytes.len() / (1 + bytes.len() % 7)).min(4096)) {
        ours.write_all(piece).unwrap();
        sent += piece.len();
        waits = client.advance(&mut record).is_err();
        assert_eq!(waits, !bytes[..sent].windows(end.len()).any(|part| part == end));
        if !waits {
            break;
        }
    }
    ours.shutdown(Shutdown::Write).unwrap();
    assert!(!waits || client.advance(&mut record).is_ok());
    drop(client);
    let mut heard = Vec::new();
    ours.read_to_end(&mut heard).unwrap();
    let asked = Vec::from_iter((sent > 0).then(|| bytes[..sent].to_vec()));
    assert_eq!(heard, asked.iter().flat_map(|request| answer(request)).collect::<Vec<_>>());
    assert_eq!(requests, asked);
}

/// A request that is understood can be sent again, and a budget that is set can be cleared.
pub fn control_request(bytes: &[u8]) {
    converse(bytes, control::END, |bytes| {
        let Ok(request) = control::parse(bytes) else { return b"refused".into() };
        let again = serde_json::to_vec(&request).unwrap();
        assert!(control::parse(&again).is_ok());
        if let Request::Budget { cgroup, budget: budget @ Some(_), .. } = request
            && let Ok(key) = Subject::Cgroup(&cgroup).key()
        {
            let mut rules = Rules::default();
            rules.set(Subject::Cgroup(&cgroup), budget).unwrap();
            assert!(!key.name().contains(|c: char| c.is_ascii_control()));
            assert_eq!(rules.get(&key), budget);
            _ = rules.of_cgroup(cgroup.as_bytes());
            rules.set(Subject::Cgroup(&format!("/{cgroup}")), None).ok();
            assert!(rules.is_empty() || Subject::Cgroup(&format!("/{cgroup}")).key().is_err());
        }
        again
    });
}

/// Every answer is whole HTTP, and only a request for the metrics gets them.
pub fn metrics_request(bytes: &[u8]) {
    converse(bytes, metrics::END, |request| {
        let answer = String::from_utf8(metrics::answer(request, || Some("é 1\n".into()))).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(&format!("Content-Length: {}\r\n", body.len())));
        let mut words = request.split(|byte| b" ?".contains(byte));
        let wanted =
            words.by_ref().take(2).eq([&b"GET"[..], b"/metrics"]) && words.next().is_some();
        assert_eq!(head.starts_with("HTTP/1.1 200 "), wanted && request[3] == b' ');
        answer.into()
    });
}

#[test]
fn mutated_requests_are_answered_once() {
    seeker_testkit::mutants("control").for_each(|bytes| control_request(&bytes));
    seeker_testkit::mutants("metrics").for_each(|bytes| metrics_request(&bytes));
}
