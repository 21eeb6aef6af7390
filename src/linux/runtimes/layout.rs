//! Where a process's code is, from `/proc/PID/maps`. The mapped files are never opened.

use std::io::BufRead;
use std::ops::Range;

use super::libraries::{Library, Peers, recognise};

/// With more stretches of code than this, a process's waiting stays unknown.
const MAX_REGIONS: usize = 8192;

/// Where a sample landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Waiting,
    Working,
}

/// It holds addresses, so it has no `Debug`.
#[derive(Default)]
pub struct Layout {
    /// In order of address.
    regions: Vec<(Range<u64>, Option<Library>)>,
    /// `None` if it has no runtime.
    pub peers: Option<Peers>,
    has_added: bool,
}

/// The addresses and the file's name in one line, if it maps code.
fn code_in(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (range, modes) = (fields.next()?, fields.next()?);
    modes.get(2).filter(|&&mode| mode == b'x')?;
    let (start, end) = std::str::from_utf8(range).ok()?.split_once('-')?;
    let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
    let path = fields.nth(3).unwrap_or_default();
    Some((start?..end?, path.rsplit(|&byte| byte == b'/').next()?))
}

impl Layout {
    pub fn parse(maps: impl BufRead, added: &[String]) -> Option<Self> {
        let mut code: Vec<(Range<u64>, Option<Library>)> = Vec::new();
        for line in maps.split(b'\n') {
            let line = line.ok()?;
            let Some((range, file)) = code_in(&line) else { continue };
            // A process that changes its mappings during the read may have some listed twice.
            if range.is_empty() || code.last().is_some_and(|(last, _)| range.start < last.end) {
                continue;
            }
            if code.len() == MAX_REGIONS {
                return None;
            }
            code.push((range, recognise(file, added)));
        }
        let peers_of = |(_, library): &(_, Option<Library>)| match *library {
            Some(Library::Runtime(peers)) => Some(peers),
            Some(Library::Added) => Some(Peers::Threads),
            _ => None,
        };
        let peers = code.iter().filter_map(peers_of).max();
        let has_added = code.iter().any(|(_, library)| *library == Some(Library::Added));
        Some(Self { regions: code, peers, has_added })
    }

    fn position(&self, address: u64) -> Option<usize> {
        let at = self.regions.partition_point(|(range, _)| range.end <= address);
        self.regions.get(at)?.0.contains(&address).then_some(at)
    }

    /// The stretch of code that holds `address`.
    pub fn code_at(&self, address: u64) -> Option<Range<u64>> {
        Some(self.regions[self.position(address)?].0.clone())
    }

    /// By the library alone. `None` if no code was mapped there when the layout was read.
    pub fn place_of(&self, address: u64) -> Option<Place> {
        Some(match self.regions[self.position(address)?].1 {
            Some(Library::Runtime(_) | Library::Added) => Place::Waiting,
            Some(Library::Transport) if self.has_mpi() => Place::Waiting,
            _ => Place::Working,
        })
    }

    pub fn has_mpi(&self) -> bool {
        self.peers == Some(Peers::Processes)
    }

    pub fn is_added(&self, address: u64) -> bool {
        self.has_added
            && self.position(address).is_some_and(|at| self.regions[at].1 == Some(Library::Added))
    }

    /// Disregards each library that the site has added, but that `computes`.
    pub fn check_added(&mut self, computes: impl Fn(&Range<u64>) -> bool) {
        for (range, library) in &mut self.regions {
            library.take_if(|library| *library == Library::Added && computes(range));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MAPS: &str = "\
1000-2000 r-xp 00000000 fe:00 11                         /opt/libgomp.so.d/my solver
2000-3000 r--p 00000000 fe:00 12                         /lib/libgomp.so.1
3000-4000 r-xp 00001000 fe:00 12                         /lib/libgomp.so.1
5000-6000 rwxp 00000000 00:00 0 
6000-7000 r-xp 00001000 fe:00 13                         /lib/libmlx5.so.1
";
    const WITH_MPI: &str = "7000-8000 r-xp 00001000 fe:00 14  /a b/libmpi.so.40\n";

    #[test]
    fn only_a_runtimes_code_is_waiting_and_a_transport_counts_only_under_mpi() {
        let (runtime, elsewhere) = (Some(Place::Waiting), Some(Place::Working));
        let layout = Layout::parse(MAPS.as_bytes(), &[]).unwrap();
        assert_eq!(
            [0x1000, 0x2000, 0x3fff, 0x4000, 0x5000, 0x6000].map(|a| layout.place_of(a)),
            [elsewhere, None, runtime, None, elsewhere, elsewhere]
        );
        assert_eq!(layout.peers, Some(Peers::Threads));
        let layout = Layout::parse([MAPS, WITH_MPI].concat().as_bytes(), &[]).unwrap();
        assert_eq!((layout.peers, layout.place_of(0x6000)), (Some(Peers::Processes), runtime));
    }

    #[test]
    fn a_library_that_the_site_adds_stops_counting_once_it_is_seen_to_work() {
        let mut layout = Layout::parse(MAPS.as_bytes(), &["libmlx5".into()]).unwrap();
        assert_eq!(layout.place_of(0x6000), Some(Place::Waiting));
        layout.check_added(|_| true);
        let places = [0x3000, 0x6000].map(|address| layout.place_of(address));
        assert_eq!(places, [Some(Place::Waiting), Some(Place::Working)]);
    }

    #[test]
    fn a_process_past_the_limit_is_unknown() {
        let maps = |regions: usize| -> String {
            (1..=regions).map(|n| format!("{n:x}000-{n:x}800 r-xp 0 0:0 0\n")).collect()
        };
        assert!(Layout::parse(maps(MAX_REGIONS).as_bytes(), &[]).is_some());
        assert!(Layout::parse(maps(MAX_REGIONS + 1).as_bytes(), &[]).is_none());
    }

    proptest! {
        #![proptest_config(seeker_testkit::seeded(256))]
        #[test]
        fn any_text_gives_regions_in_order(
            changes in prop::collection::vec((0..MAPS.len(), prop::sample::select(b"0f- x/\n\xff".to_vec())), 0..12),
        ) {
            let mut maps = MAPS.as_bytes().to_vec();
            changes.into_iter().for_each(|(at, byte)| maps[at] = byte);
            let layout = Layout::parse(&maps[..], &[]).unwrap();
            prop_assert!(layout.regions.iter().flat_map(|(range, _)| [range.start, range.end]).is_sorted());
        }
    }
}
