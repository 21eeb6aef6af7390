//! `seeker top`.

mod draw;
mod live;
mod recent;
mod replay;
mod view;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};
use seeker_core::TimeRange;
use seeker_toolkit::Logs;
use signal_hook::consts::{SIGINT, SIGTERM};

use draw::{Order, Playback, Screen};
use replay::Replay;
use view::View;

const OFFSETS: TimeRange = TimeRange { shortest: Duration::ZERO, ..TimeRange::ANY };
const REFRESH: Duration = Duration::from_millis(250);
const STEP: Duration = Duration::from_secs(5);
const MAX_SPEED: u32 = 1024;

/// Watch frequencies, tasks and power, live or from logs
///
/// With no LOG it attaches to the running daemon. SENS is the share of a task's time that scales
/// with the clock, and REASON says why it has its speed. Where the output is not a terminal, it prints
/// one screen and ends. NO_COLOR turns colour off.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  sudo seeker top
  seeker top log_*
  seeker top log_0 --at 90s | head -20")]
pub struct Options {
    /// Logs to replay
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Start paused, this far into the logs: 90s, 2h30m
    #[arg(long, value_name = "TIME", requires = "logs", value_parser = |text: &str| OFFSETS.parse(text))]
    at: Option<Duration>,
    /// The daemon's runtime folder [default: $SEEKER_RUNTIME_DIR, else /run/seeker]
    #[arg(long, value_name = "DIR", conflicts_with = "logs")]
    runtime_dir: Option<PathBuf>,
}

enum Source {
    Live(Receiver<View>),
    Replay { replay: Box<Replay>, speed: u32 },
}

struct Top {
    source: Source,
    screen: Screen,
}

impl Top {
    fn advance(&mut self, elapsed: Duration) -> Result<()> {
        let screen = &mut self.screen;
        match &mut self.source {
            Source::Live(_) if screen.paused => {}
            Source::Live(views) => views.try_iter().take(1).for_each(|view| screen.view = view),
            Source::Replay { replay, speed } => {
                if !screen.paused {
                    replay.seek(replay.position.saturating_add(elapsed * *speed))?;
                    screen.paused = replay.position == replay.length;
                }
                let Replay { position, length, .. } = **replay;
                screen.playback = Some(Playback { position, length, speed: *speed });
                screen.view = replay.view();
            }
        }
        screen.scroll = screen.scroll.min(screen.busy_tasks().count().saturating_sub(1));
        Ok(())
    }

    fn press(&mut self, key: KeyCode) -> Result<()> {
        let screen = &mut self.screen;
        match key {
            KeyCode::Char(' ') => screen.paused = !screen.paused,
            KeyCode::Up => screen.scroll = screen.scroll.saturating_sub(1),
            KeyCode::Down => screen.scroll += 1,
            KeyCode::Char('s') => {
                screen.order = [Order::Slowdown, Order::Ipc, Order::Busiest][screen.order as usize];
            }
            _ => {}
        }
        let Source::Replay { replay, speed } = &mut self.source else { return Ok(()) };
        let Replay { position, length, .. } = **replay;
        match key {
            KeyCode::Left => replay.seek(position.saturating_sub(STEP))?,
            KeyCode::Right => replay.seek(position.saturating_add(STEP))?,
            KeyCode::PageUp => replay.seek(position.saturating_sub(length / 10))?,
            KeyCode::PageDown => replay.seek(position.saturating_add(length / 10))?,
            KeyCode::Home => replay.seek(Duration::ZERO)?,
            KeyCode::End => replay.seek(length)?,
            KeyCode::Char(' ') if position == length => replay.seek(Duration::ZERO)?,
            KeyCode::Char('+' | '=') => *speed = (*speed * 2).min(MAX_SPEED),
            KeyCode::Char('-') => *speed = (*speed / 2).max(1),
            _ => {}
        }
        Ok(())
    }

    fn interact(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        // Dying at once would leave the terminal raw.
        let stop = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        let mut elapsed = Duration::ZERO;
        while !stop.load(Ordering::Relaxed) {
            self.advance(elapsed)?;
            let start = Instant::now();
            terminal.draw(|frame| self.screen.draw(frame.area(), frame.buffer_mut(), true))?;
            let event = event::poll(REFRESH)?.then(event::read).transpose()?;
            elapsed = start.elapsed();
            let Some(key) = event.and_then(|event| event.as_key_press_event()) else { continue };
            match (key.code, key.modifiers) {
                (KeyCode::Char('q') | KeyCode::Esc, _)
                | (KeyCode::Char('c'), KeyModifiers::CONTROL) => break,
                (code, _) => self.press(code)?,
            }
        }
        Ok(())
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (interactive, mut logs) = (io::stdout().is_terminal(), Logs::new("seeker top"));
    let (view, source) = if options.logs.is_empty() {
        live::attach(&options.runtime_dir.clone().unwrap_or_else(seeker_control::runtime_dir))
            .map(|(view, views)| (view, Source::Live(views)))?
    } else {
        let mut replay = Box::new(Replay::open(&options.logs, &mut logs)?);
        replay.seek(options.at.unwrap_or(if interactive {
            Duration::ZERO
        } else {
            replay.length
        }))?;
        (replay.view(), Source::Replay { replay, speed: 1 })
    };
    let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut screen = Screen { view, colour, ..Screen::default() };
    if interactive {
        screen.paused = options.at.is_some();
        let result = (ratatui::try_init().context("cannot use the terminal"))
            .and_then(|mut terminal| Top { source, screen }.interact(&mut terminal));
        ratatui::restore();
        result?;
    } else {
        io::stdout().write_all(screen.text(80, 60).as_bytes())?;
    }
    Ok(logs.exit_code())
}
