//! `GET /metrics`, and nothing else of HTTP.

use std::io;
use std::net::{TcpListener, TcpStream};

use super::clients::{self, Service};
use super::exposition::exposition;
use super::link::Link;

pub(super) const END: &[u8] = b"\r\n\r\n";

pub fn serve_metrics(listener: TcpListener, link: Link, cgroups: bool) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    clients::spawn("seeker-metrics", Metrics { listener, link, cgroups })
}

struct Metrics {
    listener: TcpListener,
    link: Link,
    /// Whether cgroups with a rule have series of their own.
    cgroups: bool,
}

impl Service for Metrics {
    type Listener = TcpListener;
    type Stream = TcpStream;
    const END: &[u8] = END;

    fn listener(&self) -> &TcpListener {
        &self.listener
    }

    fn accept(&self) -> io::Result<TcpStream> {
        let (stream, _) = self.listener.accept()?;
        stream.set_nonblocking(true).map(|()| stream)
    }

    fn answer(&self, _: &TcpStream, request: &[u8]) -> Vec<u8> {
        answer(request, || self.link.status().map(|status| exposition(&status, self.cgroups)))
    }
}

pub(super) fn answer(request: &[u8], metrics: impl FnOnce() -> Option<String>) -> Vec<u8> {
    let (outcome, body) = match request.strip_prefix(b"GET /metrics") {
        Some([b' ' | b'?', ..]) => match metrics() {
            Some(metrics) => ("200 OK", metrics),
            None => ("503 Service Unavailable", "seekerd is stopping or too busy\n".into()),
        },
        _ => ("404 Not Found", "seekerd serves only GET /metrics\n".into()),
    };
    let kind = "Content-Type: text/plain; version=0.0.4; charset=utf-8";
    format!(
        "HTTP/1.1 {outcome}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
    .into()
}
