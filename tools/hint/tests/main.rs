//! The library as a C programmer meets it: installed, and found by pkg-config.

use std::io::read_to_string;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// A folder with the library installed in it, and `caller` built against that.
fn build(linking: &str) -> TempDir {
    let prefix = tempfile::tempdir().unwrap();
    let script = r#"
        ./install "$BUILD" "$PREFIX"
        export PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig"
        cc -Wall -Wextra -Werror -pthread tests/caller.c -o "$PREFIX/caller" $LINKING \
            $(pkg-config ${LINKING:+--static} --cflags --libs seeker-hint) -Wl,-rpath,"$PREFIX/lib"
        rm "$PREFIX/lib/libseeker_hint.so"
    "#;
    let built = Command::new("sh")
        .args(["-ec", script])
        .env("BUILD", std::env::current_exe().unwrap().parent().unwrap())
        .env("PREFIX", prefix.path())
        .env("LINKING", linking)
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    prefix
}

/// Each call's thread, result and errno.
fn call(prefix: &TempDir, runtime_dir: &Path, calls: &[&str]) -> Vec<[i32; 3]> {
    let mut caller = Command::new(prefix.path().join("caller"));
    let output = caller.args(calls).env("SEEKER_RUNTIME_DIR", runtime_dir).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let numbers = |line: &str| line.split(' ').map(|n| n.parse().unwrap()).collect::<Vec<_>>();
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|line| numbers(line).try_into().unwrap()).collect()
}

#[test]
fn each_call_sends_its_hint_for_the_calling_thread() {
    for linking in ["", "-static"] {
        let prefix = build(linking);
        let daemon = UnixListener::bind(prefix.path().join("control.sock")).unwrap();
        let calls = ["low", "mid", "high", "dynamic", "ignore", "thread", "fork"];
        let hints = ["\"low\"", "\"mid\"", "\"high\"", "null", "\"ignore\"", "\"low\"", "\"low\""];
        let results = call(&prefix, prefix.path(), &calls);
        assert_eq!(results.len(), calls.len());
        assert!(results[5][0] != results[0][0] && results[6][0] != results[0][0]);
        for ([tid, result, _], hint) in results.into_iter().zip(hints) {
            assert_eq!(result, 0, "{hint}");
            let line = read_to_string(daemon.accept().unwrap().0).unwrap();
            assert_eq!(line, format!("{{\"command\":\"hint\",\"tid\":{tid},\"hint\":{hint}}}\n"));
        }
    }
}

#[test]
fn a_daemon_that_is_absent_or_stuck_fails_the_call_at_once() {
    let prefix = build("");
    let failure = |folder: &Path, name| call(&prefix, folder, &[name])[0][1..].to_vec();
    assert_eq!(failure(prefix.path(), "low"), [-1, libc::ENOENT]);
    assert_eq!(failure(&prefix.path().join("long".repeat(30)), "low"), [-1, libc::ENAMETOOLONG]);
    let _stuck = UnixListener::bind(prefix.path().join("control.sock")).unwrap();
    assert_eq!(failure(prefix.path(), "flood"), [-1, libc::EAGAIN]);
}
