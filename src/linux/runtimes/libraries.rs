//! The libraries in which parallel programs wait. Their ways of waiting are too long, and call too
//! much, to be known by their code.

/// Whom a thread waits for while it is in a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Peers {
    Threads,
    Processes,
}

const OPENMP: &[&str] = &["libgomp", "libomp", "libiomp5", "libnvomp", "libcraymp"];

/// Open MPI's `mca_op` components are left out, since they do the arithmetic of reductions.
#[rustfmt::skip]
const MPI: &[&str] = &[
    // Every MPI. Intel's, Cray's and MVAPICH go by MPICH's names.
    "libmpi", "libmpich", "libmpifort", "libmpichfort",
    // Open MPI.
    "libopen-pal", "libopen-rte", "libmca_common", "mca_bml", "mca_btl", "mca_coll", "mca_mtl",
    "mca_osc", "mca_pml",
    // UCX, and the collectives built on it.
    "libucp", "libucs", "libuct", "libucc", "libhcoll",
    // libfabric, and the providers that Intel MPI ships as files of their own.
    "libfabric", "libefa-fi", "libmlx-fi", "libpsm3-fi", "libpsmx2-fi", "librxm-fi", "libshm-fi",
    "libtcp-fi", "libverbs-fi",
];

/// These poll a network card. Programs with no MPI do their real work in them.
const UNDER_MPI: &[&str] = &["libibverbs", "libmlx5", "libefa", "libpsm2", "libcxi"];

/// What a library is to a program that waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Runtime(Peers),
    /// Part of the runtime if the process has an MPI.
    Transport,
    /// The site says that it is a runtime.
    Added,
}

/// `libmpi` names `libmpi.so.40` and `libmpi_cray.so`, but not `libmpir.so`: a word is not cut.
fn names(name: &str, file: &[u8]) -> bool {
    let rest = file.strip_prefix(name.as_bytes());
    let in_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
    rest.is_some_and(|rest| !(in_word(name.as_bytes().last()) && in_word(rest.first())))
}

/// What the library with this `file` name is, given those that the site has `added`.
pub fn recognise(file: &[u8], added: &[String]) -> Option<Library> {
    let is_in = |list: &[&str]| list.iter().any(|name| names(name, file));
    if is_in(MPI) {
        Some(Library::Runtime(Peers::Processes))
    } else if is_in(OPENMP) {
        Some(Library::Runtime(Peers::Threads))
    } else if added.iter().any(|name| names(name, file)) {
        Some(Library::Added)
    } else {
        is_in(UNDER_MPI).then_some(Library::Transport)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_covers_its_versions_and_variants_but_no_longer_word() {
        let [threads, processes] =
            [Peers::Threads, Peers::Processes].map(|peers| Some(Library::Runtime(peers)));
        for (file, want) in [
            ("libgomp.so.1.0.0", threads),
            ("libgomp-a34b3233.so.1", threads),
            ("libomp.so.5 (deleted)", threads),
            ("libnvomp.so", threads),
            ("libcraymp.so.1", threads),
            ("libsite.so", Some(Library::Added)),
            ("libblas64_-32a4b2a6.so", Some(Library::Added)),
            ("libblas64_p.so", Some(Library::Added)),
            ("libmpi_gnu_91.so.12", processes),
            ("mca_btl_vader.so", processes),
            ("libefa-fi.so", processes),
            ("libefa.so.1", Some(Library::Transport)),
            ("libmpir.so.23", None),
            ("libomptarget.so", None),
            ("mca_op_avx.so", None),
            ("libsites.so", None),
        ] {
            let added = ["libsite".into(), "libblas64_".into()];
            assert_eq!(recognise(file.as_bytes(), &added), want, "{file}");
        }
    }
}
