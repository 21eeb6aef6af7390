//! Asking Prometheus for the last few rounds.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::share::{Figures, Round};

/// A sound answer has a few kilobytes.
const MOST_BYTES: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
pub struct Access {
    /// Prometheus's address, such as https://prometheus.example:9090
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    prometheus: String,
    /// Trust the certificates in this PEM file, and not the public authorities
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send the bearer token in this file, which is read for each question
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Send the USER:PASSWORD in this file instead
    #[arg(long, value_name = "FILE", conflicts_with = "token_file")]
    basic_auth_file: Option<PathBuf>,
}

fn parse_url(text: &str) -> Result<String, &'static str> {
    let is_sound = |url: &Uri| {
        let has_host = url.authority().is_some_and(|it| !it.as_str().contains('@'));
        matches!(url.scheme_str(), Some("http" | "https")) && has_host && url.query().is_none()
    };
    let url = text.trim().trim_end_matches('/');
    url.parse()
        .ok()
        .filter(is_sound)
        .map(|_| format!("{url}/api/v1/query"))
        .ok_or("it must be written like https://host:9090, with any password in --basic-auth-file")
}

fn read(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}

/// Marks a failure in which Prometheus gave no answer at all.
#[derive(Debug)]
pub struct Unreachable;

impl std::fmt::Display for Unreachable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot ask Prometheus")
    }
}

#[derive(Deserialize)]
struct Answer {
    data: Matrix,
    /// Thanos and its like give a partial answer in this way.
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Matrix {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    values: Vec<(f64, String)>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(alias = "slowdown")]
    figure: String,
}

/// By the time of their round, in milliseconds.
pub fn figures(answer: impl Read) -> Result<BTreeMap<u64, Figures>> {
    let Answer { data, warnings } = serde_json::from_reader(answer)
        .context("the answer is not one of Prometheus's; check --prometheus")?;
    ensure!(warnings.is_empty(), "the answer may be partial: {warnings:?}");
    let mut rounds = BTreeMap::<_, Figures>::new();
    for Series { metric: Labels { figure }, values } in data.result {
        for (time, value) in values {
            let round = rounds.entry((time * 1e3).round() as u64).or_default();
            let twin = round.insert(figure.clone(), value.parse().unwrap_or(f64::NAN));
            ensure!(
                twin.is_none(),
                "the answer has a figure twice; give each node its own --member, and scrape it once"
            );
        }
    }
    Ok(rounds)
}

pub struct Prometheus<'a> {
    access: &'a Access,
    agent: ureq::Agent,
}

impl<'a> Prometheus<'a> {
    pub fn new(access: &'a Access, patience: Duration) -> Result<Self> {
        let mut tls = TlsConfig::builder();
        if let Some(path) = &access.ca_file {
            let certificate =
                |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
            let roots: Vec<_> = parse_pem(read(path)?.as_bytes()).filter_map(certificate).collect();
            ensure!(!roots.is_empty(), "{} holds no certificate in PEM", path.display());
            tls = tls.root_certs(RootCerts::from(roots));
        }
        let config = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None);
        let config = config.timeout_global(Some(patience)).http_status_as_error(false);
        let prometheus = Self { access, agent: config.max_redirects(0).build().into() };
        prometheus.authorization()?;
        Ok(prometheus)
    }

    fn authorization(&self) -> Result<Option<String>> {
        Ok(match (&self.access.token_file, &self.access.basic_auth_file) {
            (Some(token), _) => Some(format!("Bearer {}", read(token)?)),
            (_, Some(basic)) => Some(format!("Basic {}", BASE64_STANDARD.encode(read(basic)?))),
            _ => None,
        })
    }

    fn ask(&self, series: &str, window: Duration) -> Result<BTreeMap<u64, Figures>> {
        let query = format!("{series}[{}ms]", window.as_millis());
        let mut request = self.agent.get(&self.access.prometheus).query("query", query);
        if let Some(authorization) = self.authorization()? {
            request = request.header("Authorization", authorization);
        }
        let answer = request.call().context(Unreachable)?;
        let status = answer.status();
        // A proxy says so of a server that is down, and so does Prometheus while it starts.
        if (502..=504).contains(&status.as_u16()) {
            return Err(anyhow::anyhow!("{status}").context(Unreachable));
        }
        ensure!(
            status.is_success(),
            "Prometheus answers {status}; check --prometheus, and the token or the password"
        );
        figures(BufReader::new(answer.into_body().into_reader().take(MOST_BYTES)))
    }

    /// The site's figures are recorded last and asked for first, so each round here is whole.
    pub fn rounds(&self, member: &str, window: Duration) -> Result<Vec<Round>> {
        let site = self.ask("site:seeker_round", window)?;
        // Its window begins later than the first, and must hold all of that.
        let mut own =
            self.ask(&format!("member:seeker_round{{member=\"{member}\"}}"), window * 2)?;
        let round = |(ms, site): (u64, Figures)| Round {
            time: ms as f64 / 1e3,
            site,
            own: own.remove(&ms).unwrap_or_default(),
        };
        Ok(site.into_iter().map(round).collect())
    }
}
