//! Reads a log that has been decoded, and perhaps been through a spreadsheet since.

use anyhow::{Context, Result, anyhow, bail};
use seeker_log::Name;
use seeker_logdecode::put_fields;
use seeker_toolkit::{Lines, Splitter, either_mark, is_blank};

use super::split::Split;

/// How many lines of titles and headers may come before the first record.
const MAX_TITLES: u32 = 10;
/// Every task's name is kept to the end. The kernel's have 15 bytes, which escape to 60.
const MAX_NAME: usize = 4096;

/// The fields of a line, each with the comma before it. Values are passed on as text.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// The next field's leading digits, and their value.
    #[inline]
    fn digits(&mut self, lead: u8) -> Option<(&'a [u8], u64)> {
        let rest = self.0.strip_prefix(&[lead])?;
        let (mut value, mut length) = (0_u64, 0);
        while let Some(digit @ 0..10) = rest.get(length).map(|byte| byte.wrapping_sub(b'0')) {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            length += 1;
        }
        let (text, rest) = rest.split_at(length);
        match length {
            1..20 => {}
            _ => value = str::from_utf8(text).ok()?.parse().ok()?,
        }
        self.0 = rest;
        Some((text, value))
    }

    #[inline]
    fn count(&mut self) -> Option<(&'a [u8], u64)> {
        self.digits(b',')
    }

    #[inline]
    fn id(&mut self) -> Option<u32> {
        self.count()?.1.try_into().ok()
    }

    /// A whole number, which may be below zero.
    #[inline]
    fn integer(&mut self) -> Option<&'a [u8]> {
        let Some([b',', b'-', ..]) = self.0.first_chunk::<2>() else {
            return Some(self.count()?.0);
        };
        let start = &self.0[1..];
        self.0 = start;
        let length = self.digits(b'-')?.0.len();
        Some(&start[..=length])
    }

    #[inline]
    fn decimal(&mut self) -> Option<&'a [u8]> {
        let start = self.0;
        self.count()?;
        self.digits(b'.');
        Some(&start[1..start.len() - self.0.len()])
    }

    /// The integers after the field `mark`.
    fn list(&mut self, mark: u8) -> Option<Vec<&'a [u8]>> {
        self.0 = self.0.strip_prefix(&[b',', mark])?;
        Some(std::iter::from_fn(|| self.integer()).collect())
    }

    #[inline]
    fn end(&self) -> Option<()> {
        self.0.is_empty().then_some(())
    }
}

/// Passes on a line in the form that decodelog prints. `None` if it is not one.
#[inline]
fn record(line: &[u8], split: &mut Split) -> Option<Result<()>> {
    let (kind, rest) = line.split_first()?;
    let (mut f, separator) = (Fields(rest), split.separator);
    Some(match kind {
        b's' => {
            let (interval, tid, cpu, instructions) =
                (f.count()?.0, f.id()?, f.count()?.0, f.count()?);
            let (ipc, requested, given, state) =
                (f.decimal()?, f.integer()?, f.integer()?, f.integer()?);
            let ref_cycles = f.count()?;
            f.end()?;
            split.quantum(tid, instructions.1, ref_cycles.1, |out| {
                put_fields!(out, separator; interval, instructions.0, ref_cycles.0, cpu);
                put_fields!(out, separator; ipc, state, requested, given);
            })
        }
        b't' => {
            let (cpu, state, ms) = (f.id()?, f.integer()?, f.count()?.0);
            f.end()?;
            split.residency(cpu, state, ms)
        }
        b'm' => {
            let (interval, asked, given) = (f.count()?.0, f.list(b'r')?, f.list(b'g')?);
            f.end().filter(|()| asked.len() == given.len())?;
            split.mutation(interval, &asked, &given)
        }
        b'p' => {
            let (tid, name) = (f.id()?, f.0.strip_prefix(b",")?);
            // decodelog escapes these, so they are a spreadsheet's quotes and padding.
            if let [b'"' | b' ', ..] | [.., b',' | b' ' | b'\t'] = name {
                return None;
            }
            match name.len() {
                ..=MAX_NAME => split.name(tid, Name::unescape(name)),
                _ => Err(anyhow!("the name is longer than {MAX_NAME} bytes; shorten it")),
            }
        }
        _ => return None,
    })
}

/// A line that starts like a record, in decodelog's form: no quotes, padding or other separators.
fn tidied(line: &str) -> Option<String> {
    let line = line.trim_start_matches(['\u{feff}', ' ', '\t', ',', ';']);
    let mut start = line.chars().filter(|&c| c != '"');
    let kind = start.next().filter(|kind| "spmt".contains(*kind))?;
    let gap: String = start.clone().take_while(|c| ",;\t ".contains(*c)).collect();
    start.nth(gap.len()).filter(char::is_ascii_digit)?;
    let separator = gap.trim_matches(' ').chars().chain(gap.chars()).next()?;
    let unquoted = || line.split(separator).map(|field| field.trim().to_owned()).collect();
    let mut fields = Splitter::new(separator).split(line).unwrap_or_else(|_| unquoted());
    while fields.len() > 3 && fields.pop_if(|field| field.is_empty()).is_some() {}
    if kind == 'p' && fields.len() > 2 {
        let name = fields.split_off(2).join(if separator == ' ' { " " } else { "," });
        fields.push(name.replace('"', r"\x22").replace(',', r"\x2c"));
    } else {
        fields.iter_mut().for_each(|field| *field = field.replace(',', "."));
    }
    Some(fields.join(","))
}

fn form(kind: u8) -> &'static str {
    match kind {
        b's' => "s,interval,pid,cpu,instructions,ipc,requested,given,state,ref_cycles",
        b'p' => "p,pid,name",
        b'm' => "m,interval,r,counts…,g,counts…",
        _ => "t,cpu,state,ms",
    }
}

/// Whether a line has a record's shape, with a spoilt kind or first number, and so is no title.
fn is_spoilt_record(line: &str) -> bool {
    let mut fields = line.split([',', ';', '\t']).map(|field| field.trim_matches([' ', '"']));
    let kind = fields.next().unwrap_or_default();
    let numbers = fields.filter(|field| either_mark(field).is_some()).count();
    match kind.as_bytes() {
        [b'a'..=b'z' | b'A'..=b'Z'] => numbers > 0,
        _ => kind.starts_with('#') && kind.ends_with(['!', '?']) && numbers > 0,
    }
}

fn is_comment(line: &str) -> bool {
    line.starts_with('#') && !is_spoilt_record(line)
}

pub fn read(mut lines: Lines, split: &mut Split) -> Result<()> {
    const NOT_A_LOG: &str = "this is not a seeker log, nor what decodelog prints by default";
    let (mut started, mut titles) = (false, 0);
    while let Some(line) = lines.next_line()? {
        if let Some(done) = record(line, split) {
            done.with_context(|| lines.place())?;
            started = true;
            continue;
        }
        let line = String::from_utf8_lossy(line);
        if let Some(tidy) = tidied(&line) {
            let Some(done) = record(tidy.as_bytes(), split) else {
                let form = form(tidy.as_bytes()[0]);
                bail!("{}: expected {form}, with plain numbers and a decimal point", lines.place());
            };
            done.with_context(|| lines.place())?;
            started = true;
        } else if !is_blank(&line) && !is_comment(&line) {
            titles += 1;
            if started || is_spoilt_record(&line) {
                bail!(
                    "{}: expected a line that starts with s, p, m or t, and a number",
                    lines.place()
                );
            } else if titles > MAX_TITLES {
                break;
            }
        }
    }
    if !started && titles > 0 {
        bail!("{}: {NOT_A_LOG}", lines.name());
    }
    Ok(())
}
