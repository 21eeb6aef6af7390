//! `GET /metrics`, and nothing else of HTTP.

use std::io;
use std::net::TcpListener;

use seeker_control::server::Server;

use super::exposition::exposition;
use super::link::Link;

pub(super) const END: &[u8] = b"\r\n\r\n";

/// With `cgroups`, those that have a rule get series of their own.
pub fn serve_metrics(listener: TcpListener, link: Link, cgroups: bool) -> io::Result<()> {
    Server::new(listener, END)?.spawn("seeker-metrics", move |_, request| {
        answer(request, || link.status().map(|status| exposition(&status, cgroups)))
    })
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
