//! ptop's history. A thread talks to the database, so an outage never delays a sample.

#[cfg(feature = "mysql")]
mod mysql;
#[cfg(any(feature = "mysql", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::output::Cell;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long the end of a run waits for a database that takes nothing.
const LAST_CHANCE: Duration = Duration::from_secs(10);
const BATCH_ROWS: usize = 2000;

type Rows = Vec<Vec<Cell>>;

/// Stores one or more rows, all or none. Storing a row again changes nothing.
pub type Store = Box<dyn FnMut(&[Vec<Cell>]) -> Result<()> + Send>;

/// No message repeats a URL, which may hold a password.
pub fn open(place: &Path) -> Result<Store> {
    let url = place.to_str().and_then(|text| Some((text.split_once("://")?.0, text)));
    let store: Result<Store> = match url {
        #[cfg(feature = "mysql")]
        Some(("mysql", url)) => mysql::open(url),
        #[cfg(feature = "sqlite")]
        None => sqlite::open(place),
        Some((scheme, _)) if scheme != "mysql" => bail!("--db takes a file or a mysql:// URL"),
        #[allow(unreachable_patterns)]
        _ => {
            Err(anyhow::anyhow!("this seeker lacks that database; build it with default features"))
        }
    };
    let name = if url.is_some() { "the MySQL server".into() } else { place.display().to_string() };
    store.with_context(|| format!("cannot keep history in {name}"))
}

pub struct History {
    queue: Sender<Rows>,
    writer: JoinHandle<()>,
    waiting: Arc<AtomicUsize>,
    room: usize,
    /// The host and the run, which start every row.
    origin: [Cell; 2],
    dropped: usize,
    overflowing: bool,
}

impl History {
    pub fn start(store: Store, room: usize) -> Self {
        let ((queue, samples), waiting) = (channel(), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&waiting);
        let writer = std::thread::spawn(move || keep_writing(store, &samples, &count));
        let host = nix::unistd::gethostname().unwrap_or_default().into_encoded_bytes();
        let origin = [seeker_log::Name(host).into(), fastrand::u64(..1 << 53).into()];
        Self { queue, writer, waiting, room, origin, dropped: 0, overflowing: false }
    }

    /// Takes a sample whole, or drops it whole, so that stored rows always add up.
    pub fn add(&mut self, rows: Rows) {
        let waiting = self.waiting.load(SeqCst);
        let full = waiting > 0 && waiting + rows.len() > self.room;
        if !std::mem::replace(&mut self.overflowing, full) && full {
            note!("{waiting} rows wait for the database and the buffer is full; dropping samples");
        }
        if full {
            self.dropped += rows.len();
            return;
        }
        self.waiting.fetch_add(rows.len(), SeqCst);
        let keyed = |(row, line): (_, u64)| [self.origin.to_vec(), vec![line.into()], row].concat();
        // If the writer has died, the rows stay counted as waiting.
        let _ = self.queue.send(rows.into_iter().zip(0..).map(keyed).collect());
    }

    pub fn finish(self) -> Result<()> {
        drop(self.queue);
        let (mut waiting, mut progress) = (self.waiting.load(SeqCst), Instant::now());
        while !self.writer.is_finished() && progress.elapsed() < LAST_CHANCE {
            std::thread::sleep(Duration::from_millis(10));
            if std::mem::replace(&mut waiting, self.waiting.load(SeqCst)) != waiting {
                progress = Instant::now();
            }
        }
        let lost = self.dropped + self.waiting.load(SeqCst);
        ensure!(
            lost == 0,
            "{lost} rows never reached the database; --db-buffer sets how many can wait"
        );
        Ok(())
    }
}

fn keep_writing(mut store: Store, samples: &Receiver<Rows>, waiting: &AtomicUsize) {
    while let Ok(mut batch) = samples.recv() {
        while batch.len() < BATCH_ROWS
            && let Ok(more) = samples.try_recv()
        {
            batch.extend(more);
        }
        let mut away = false;
        while let Err(error) = store(&batch) {
            if !std::mem::replace(&mut away, true) {
                note!("the database is away, so rows wait in memory: {error:#}");
            }
            std::thread::sleep(RETRY_PAUSE);
        }
        if away {
            note!("the database is back");
        }
        waiting.fetch_sub(batch.len(), SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    /// The samples stored, of five with two rows each that arrive during an outage.
    fn outage(room: usize) -> (Vec<Cell>, Result<()>) {
        let (stored, (end_outage, outage)) = (Arc::new(Mutex::new(Vec::new())), channel::<()>());
        let (table, mut failed) = (Arc::clone(&stored), false);
        let store: Store = Box::new(move |rows| {
            let _ = outage.recv();
            ensure!(std::mem::replace(&mut failed, true), "refused");
            table.lock().unwrap().extend(rows.iter().step_by(2).map(|row| row[3].clone()));
            Ok(())
        });
        let mut history = History::start(store, room);
        (0..5).for_each(|sample: u64| history.add(vec![vec![sample.into()]; 2]));
        drop(end_outage);
        let result = history.finish();
        (stored.lock().unwrap().clone(), result)
    }

    #[test]
    fn an_outage_within_the_buffer_loses_nothing() {
        let (stored, result) = outage(10);
        assert_eq!(stored, [0, 1, 2, 3, 4].map(Cell::Integer));
        result.unwrap();
    }

    #[test]
    fn beyond_the_buffer_whole_samples_are_dropped_and_counted() {
        let (stored, result) = outage(7);
        assert_eq!(stored, [0, 1, 2].map(Cell::Integer));
        assert!(result.unwrap_err().to_string().starts_with("4 rows never reached"));
    }
}
