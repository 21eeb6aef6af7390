//! The screen. Colour only repeats what shapes and figures say, so it can be left out.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, LineGauge, Paragraph, Row, Table, Widget, Wrap};

use seeker_control::{QUIET_TASK, audit_text};

use super::view::{Domain, TaskRow, View};
use crate::show::{UNKNOWN, clock, metric, mhz, or_unknown, percent, ratio};

const HEIGHTS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const GAUGE: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Busiest,
    Slowdown,
    Ipc,
}

#[derive(Clone, Copy, Debug)]
pub struct Playback {
    pub position: Duration,
    pub length: Duration,
    pub speed: u32,
}

#[derive(Debug, Default)]
pub struct Screen {
    pub view: View,
    pub colour: bool,
    pub paused: bool,
    pub order: Order,
    /// The tasks that have been scrolled past.
    pub scroll: usize,
    pub playback: Option<Playback>,
}

fn height(level: f64) -> &'static str {
    HEIGHTS[(level * 7.0).round().clamp(0.0, 7.0) as usize]
}

fn heat(level: f64) -> Color {
    [Color::Blue, Color::Cyan, Color::Green, Color::Yellow, Color::Red]
        [(level * 4.0).round() as usize]
}

fn heading(title: String) -> Block<'static> {
    Block::new()
        .borders(Borders::TOP)
        .border_style(Style::new().dim())
        .title(title.bold().not_dim())
}

/// A gauge and figures for each domain, if `rows` can hold them.
fn gauges(domains: &[Domain], width: usize, rows: usize) -> Option<Vec<Line<'static>>> {
    let label = domains.iter().map(|domain| domain.cpus.len()).max().unwrap_or(0);
    let cell = |domain: &Domain| {
        let filled =
            domain.level().map_or(0, |level| 1 + (level * (GAUGE - 1) as f64).round() as usize);
        let busy = domain.busy.map(|busy| format!(" {:3.0}%", busy * 100.0)).unwrap_or_default();
        [
            Span::from(format!("{:>label$} ", domain.cpus)),
            "■".repeat(filled).fg(heat(domain.level().unwrap_or(0.0))),
            "·".repeat(GAUGE - filled).dim(),
            format!(" {:>4}", or_unknown(domain.khz, mhz)).bold(),
            format!("{busy}   ").dim(),
        ]
    };
    let cell_width: usize =
        domains.first().map_or(1, |first| cell(first).iter().map(Span::width).sum());
    let across = (width + 3) / cell_width;
    let lines = domains.chunks(across.max(1)).map(|row| row.iter().flat_map(cell).collect());
    (domains.len() <= across * rows).then(|| lines.collect())
}

/// A character for each domain, or for the mean of as many neighbours as it takes to fit.
fn skyline(domains: &[Domain], width: usize, rows: usize) -> (usize, Vec<Line<'static>>) {
    let across = (width.saturating_sub(5) / 9).max(1) * 8;
    let each = domains.len().div_ceil(across * rows.max(1)).max(1);
    let cell = |group: &[Domain]| {
        let levels = || group.iter().filter_map(Domain::level);
        let level = ratio(levels().sum(), levels().count() as f64);
        level.map_or(Span::from(UNKNOWN), |level| height(level).fg(heat(level)))
    };
    let line = |row: &[Domain]| {
        let first: String = row[0].cpus.chars().take_while(char::is_ascii_digit).collect();
        let eights =
            row.chunks(8 * each).flat_map(|eight| eight.chunks(each).map(cell).chain([" ".into()]));
        [format!("{first:>4} ").dim()].into_iter().chain(eights).collect()
    };
    (each, domains.chunks(across * each).map(line).collect())
}

fn domains(domains: &[Domain], area: Rect) -> (String, Vec<Line<'static>>) {
    let (width, rows) = (usize::from(area.width), usize::from(area.height / 3));
    if let Some(lines) = gauges(domains, width, rows) {
        let busy = if domains.iter().any(|domain| domain.busy.is_some()) { ", busy" } else { "" };
        return (format!("Clock domains: CPUs, MHz{busy} "), lines);
    }
    let known = || domains.iter().filter_map(|domain| domain.khz);
    let mean = or_unknown(ratio(known().sum(), known().count() as f64), mhz);
    let (each, lines) = skyline(domains, width, rows);
    let grouped = if each > 1 { format!(", {each} to a bar") } else { String::new() };
    (
        format!("{} clock domains{grouped}: ▁ slowest, █ fastest, mean {mean} MHz ", domains.len()),
        lines,
    )
}

fn task_row(task: &TaskRow) -> Row<'_> {
    let right = |text: String| Line::from(text).right_aligned();
    let whole = |fraction: f64| format!("{:.0}%", fraction * 100.0);
    let slowdown = or_unknown(task.slowdown, percent);
    let slowdown = match task.slowdown.zip(task.budget) {
        Some(_) if task.over_budget => right(format!("!{slowdown}")).red().bold(),
        Some(_) => right(slowdown).green(),
        None => right(slowdown),
    };
    Row::new([
        right(task.tid.to_string()).dim(),
        Line::from(&*task.name),
        right(or_unknown(task.cpu, |cpu| cpu.to_string())),
        right(whole(task.share)),
        right(or_unknown(task.waiting, whole)),
        right(or_unknown(task.khz, mhz)),
        right(or_unknown(task.ipc, |ipc| format!("{ipc:.2}"))),
        right(or_unknown(task.sensitivity, whole)),
        slowdown,
        right(or_unknown(task.budget, percent)),
        Line::from(task.reason.as_deref().unwrap_or(UNKNOWN)).cyan(),
    ])
}

impl Screen {
    pub fn busy_tasks(&self) -> impl Iterator<Item = &TaskRow> {
        self.view.tasks.iter().filter(|task| task.share >= QUIET_TASK)
    }

    fn head(&self, width: usize) -> Vec<Line<'_>> {
        let view = &self.view;
        let title = Line::from(vec![
            " seeker ".bold().reversed(),
            format!(" {} ", view.mode).bold().cyan(),
            format!(" {} ", clock(view.seconds.floor())).into(),
            if self.paused { " PAUSED ".yellow().bold() } else { "".into() },
            format!(" {}", view.options).dim(),
        ]);
        let watts = or_unknown(view.watts.last(), |&watts| metric(watts, "W"));
        let mut power = Line::from(vec!["Power ".into(), format!("{watts:<7}").bold()]);
        power.extend(view.watts.last().map(|_| format!(" ({})", view.covers).dim()));
        power.extend(view.power_cap.as_ref().map(|cap| {
            let against = cap.against.map(|(covers, drawn)| {
                format!(" ({covers}, now {})", or_unknown(drawn, |watts| metric(watts, "W")))
            });
            format!("  cap {}{}", metric(cap.watts, "W"), against.unwrap_or_default()).into()
        }));
        power.extend(view.joules.map(|joules| format!("  used {}", metric(joules, "J")).into()));
        if let Some(saved) = view.saved_joules {
            let share = view.joules.and_then(|used| ratio(saved, used + saved));
            power.extend([
                "  saved ".into(),
                share.map_or(metric(saved, "J"), percent).green().bold(),
                " (est.)".dim(),
            ]);
        }
        let shown =
            &view.watts[view.watts.len().saturating_sub(width.saturating_sub(power.width() + 2))..];
        let most = shown.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        power.extend([
            "  ".into(),
            shown.iter().map(|watts| height(watts / most)).collect::<String>().yellow(),
        ]);
        let audit = view
            .audit
            .map(|audit| Line::from(vec!["Audit ".into(), audit_text(&audit, view.covers).bold()]));
        [Some(title), audit, Some(power)].into_iter().flatten().collect()
    }

    fn tasks(&self, area: Rect, buffer: &mut Buffer) {
        let mut tasks: Vec<_> = self.busy_tasks().collect();
        let key = |task: &TaskRow| match self.order {
            // In whole percents, or rows would change places at every refresh.
            Order::Busiest => (task.share * 100.0).round(),
            Order::Slowdown => task.slowdown.unwrap_or(f64::MIN),
            Order::Ipc => task.ipc.unwrap_or(f64::MIN),
        };
        tasks.sort_by(|a, b| key(b).total_cmp(&key(a)).then(a.tid.cmp(&b.tid)));
        let by = ["time on a CPU", "slowdown", "IPC"][self.order as usize];
        let titles = [
            "TID", "NAME", "CPU", "BUSY", "WAIT", "MHZ", "IPC", "SENS", "SLOWED", "BUDGET",
            "REASON",
        ];
        let titles = titles.map(|title| match title {
            "NAME" | "REASON" => Line::from(title),
            _ => Line::from(title).right_aligned(),
        });
        let name = area.width.saturating_sub(65).clamp(8, 24);
        let widths = [7, name, 4, 4, 4, 4, 5, 4, 7, 6].map(Length).into_iter().chain([Fill(1)]);
        let rows =
            tasks.iter().skip(self.scroll).take(area.height.into()).map(|task| task_row(task));
        let table = Table::new(rows, widths).header(Row::new(titles).reversed());
        let title =
            format!("{} busy tasks by {by}; sensitivity and slowdown are estimates ", tasks.len());
        table.block(heading(title)).render(area, buffer);
    }

    fn foot(&self, area: Rect, buffer: &mut Buffer) {
        let mut keys = vec![("q", "quit"), ("space", "pause"), ("↑↓", "scroll"), ("s", "sort")];
        if let Some(Playback { position, length, speed }) = self.playback {
            keys.extend([("←→", "5 s"), ("PgUp/Dn", "10%"), ("+-", "speed")]);
            let [position, length] = [position, length].map(|time| time.as_secs_f64());
            LineGauge::default()
                .ratio(ratio(position, length).unwrap_or(1.0))
                .label(format!(
                    "{} of {}, {speed}×",
                    clock(position.floor()),
                    clock(length.floor())
                ))
                .filled_symbol("━")
                .filled_style(Style::new().cyan())
                .unfilled_style(Style::new().dim())
                .render(area, buffer);
        }
        let keys =
            keys.into_iter().flat_map(|(key, what)| [key.bold(), format!(" {what}  ").dim()]);
        keys.collect::<Line>().render(area.rows().next_back().unwrap_or(area), buffer);
    }

    /// `with_keys` is false where no key will be read.
    pub fn draw(&self, area: Rect, buffer: &mut Buffer, with_keys: bool) {
        let (mut title, lines) = domains(&self.view.domains, area);
        if !self.view.uncores_khz.is_empty() {
            let speeds: Vec<_> = self.view.uncores_khz.iter().map(|&khz| mhz(khz)).collect();
            title += &format!("· uncore {} MHz ", speeds.join(", "));
        }
        let problem = self.view.problem.as_deref().unwrap_or_default();
        let head_lines = self.head(area.width.into());
        let heights = [
            head_lines.len(),
            problem.len().div_ceil(usize::from(area.width).max(1)).min(3),
            lines.len() + 1,
            usize::from(with_keys) * (1 + usize::from(self.playback.is_some())),
        ];
        let [a, b, c, d] = heights.map(|rows| Length(rows as u16));
        let [head, alarm, clocks, tasks, foot] =
            Layout::vertical([a, b, c, Fill(1), d]).areas(area);
        Paragraph::new(head_lines).render(head, buffer);
        Paragraph::new(problem.red().bold()).wrap(Wrap { trim: true }).render(alarm, buffer);
        Paragraph::new(lines).block(heading(title)).render(clocks, buffer);
        self.tasks(tasks, buffer);
        self.foot(foot, buffer);
        if !self.colour {
            buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
    }

    /// The screen as plain lines.
    pub fn text(&self, width: u16, height: u16) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.draw(buffer.area, &mut buffer, false);
        let mut text = String::new();
        for row in buffer.content.chunks(width.max(1).into()) {
            let mut cells = row.iter();
            while let Some(cell) = cells.next() {
                text += cell.symbol();
                // A wide character hides the cell after it.
                if Span::from(cell.symbol()).width() > 1 {
                    cells.next();
                }
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text.trim_end().to_owned() + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn screen(domains: u32) -> Screen {
        let domain = |n: u32| Domain {
            cpus: n.to_string(),
            khz: Some(if n + 1 == domains { 1e6 } else { 2e6 }),
            min_khz: 1e6,
            top_khz: 3e6,
            busy: Some(1.0),
        };
        let task = TaskRow {
            tid: 4_194_304,
            name: "fifteen-letters".into(),
            cpu: Some(1023),
            share: 1.0,
            waiting: Some(0.4),
            khz: Some(2.4e6),
            ipc: Some(0.25),
            sensitivity: Some(0.1),
            slowdown: Some(0.125),
            budget: Some(0.05),
            over_budget: true,
            reason: Some("unmeasured".into()),
        };
        let (domains, tasks) = ((0..domains).map(domain).collect(), vec![task; 40]);
        let view = View {
            domains,
            tasks,
            watts: vec![9.0],
            problem: Some("stuck".into()),
            ..View::default()
        };
        let playback =
            Some(Playback { position: Duration::ZERO, length: Duration::ZERO, speed: 1 });
        Screen { view, playback, colour: true, ..Screen::default() }
    }

    #[test]
    fn eighty_columns_show_each_of_256_domains_and_whole_rows_of_tasks() {
        let text = screen(256).text(80, 24);
        let bars = text.lines().skip(4).collect::<String>();
        assert_eq!((bars.matches('▅').count(), bars.matches('▁').count()), (255, 1), "{text}");
        let row =
            "4194304 fifteen-letters 1023 100%  40% 2400  0.25  10%  !12.5%   5.0% unmeasured";
        assert!(text.lines().filter(|line| *line == row).count() >= 10, "{text}");
    }

    #[test]
    fn any_machine_fits_any_terminal() {
        for domains in [0, 1, 24, 25, 8192] {
            for (width, height) in [(0, 0), (1, 1), (7, 3), (80, 2), (200, 60)] {
                let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
                screen(domains).draw(buffer.area, &mut buffer, true);
            }
            assert!(screen(domains).text(80, 24).matches("unmeasured").count() >= 8, "{domains}");
        }
    }
}
