use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;

use super::*;

fn client(tree: &Tree, words: &str) -> Command {
    let mut command = seeker(&format!("plog {words}"));
    command.env("PLOGDIR", tree.path("logs"));
    command
}

fn serve(tree: &Tree, mut command: Command) -> Running {
    let server = Running::start(command.arg("-d").arg(tree.path("logs")));
    let answer = || Some(text(client(tree, "-q pid").output().ok()?.stdout));
    eventually("the server answers", || answer().filter(|id| *id == format!("{}\n", server.id())));
    server
}

fn log(tree: &Tree, pid: u32, interval: &str) -> PathBuf {
    succeeds(&mut client(tree, &format!("-p {pid} -i {interval}"))).trim_end().into()
}

fn fields(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

fn fake_process(tree: &Tree, born: u64) {
    tree.process(77, b"../a b", born, 12_345);
    tree.put("proc/77/cmdline", "prog\0two\nlines\0");
    tree.put("proc/77/statm", "2000 100 37 1 0 50 0\n");
}

#[test]
fn figures_agree_with_ps_and_pmap() {
    let tree = Tree::new();
    let _server = serve(&tree, seeker("plog serve"));
    let mut subject = Running::start(Command::new("cat").arg("-").stdout(Stdio::piped()));
    // Once it has echoed a line, it has touched all that it ever will.
    subject.0.stdin.as_ref().unwrap().write_all(b"x\n").unwrap();
    BufReader::new(subject.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let pid = subject.id().to_string();
    let tool = |name, words: &str| succeeds(Command::new(name).args(words.split(' ')).arg(&pid));
    eventually("it sleeps", || tool("ps", "-o state= -p").contains('S').then_some(()));

    let path = log(&tree, subject.id(), "10");
    assert_eq!(path, tree.path(&format!("logs/cat.{pid}")));
    let log = lines(&path);
    assert_eq!(log[0], "cat -");
    let header = "Date Time CPU Threads Virtual Resident Share PSS Dat+Stck Prv&Writ MinFlt MajFlt";
    assert_eq!(fields(&log[1]).join(" "), header);
    let ours = fields(&log[2]);
    let kib = |size: &str| match size.strip_suffix('M') {
        Some(mib) => mib.parse::<f64>().unwrap() * 1024.0,
        None => size.trim_end_matches(['k', 'K']).parse().unwrap(),
    };
    let ps = tool("ps", "-o nlwp=,vsz=,rss=,size=,min_flt=,maj_flt= -p");
    let (ps, pmap) = (fields(&ps), tool("pmap", "-d"));
    let private = fields(pmap.lines().last().unwrap())[3];
    assert_eq!([ours[3], ours[10], ours[11]], [ps[0], ps[4], ps[5]]);
    for (ours, theirs) in [(ours[4], ps[1]), (ours[5], ps[2]), (ours[8], ps[3]), (ours[9], private)]
    {
        // Two decimals of a MiB are exact to 5.12 KiB.
        assert!((kib(ours) - kib(theirs)).abs() < 5.2, "{ours}, not {theirs}, in {log:#?}");
    }
}

#[test]
fn share_and_pss_say_what_smaps_lacks() {
    let tree = Tree::new();
    fake_process(&tree, 1);
    let _server = serve(&tree, tree.seeker("plog serve"));
    let rest = |path: &Path| fields(&lines(path)[2])[2..].join(" ");
    let first = log(&tree, 77, "1");
    assert_eq!((&first, &*lines(&first)[0]), (&tree.path("logs/_._a_b.77"), r"prog two\x0alines"));
    assert_eq!(rest(&first), "2:03 1 7.81M 400k 37% 200k 120 4");

    let smaps = "Rss: 200 kB\nShared_Clean: 20 kB\nShared_Dirty: 30 kB\n";
    tree.put("proc/77/smaps", smaps.repeat(2));
    tree.put("proc/77/maps", "1000-3000 rw-p 0\n3000-4000 rw-s 0\n4000-9000 r--p 0\n");
    let second = log(&tree, 77, "1");
    assert_eq!(second, tree.path("logs/_._a_b.77.2"));
    assert_eq!(rest(&second), "2:03 1 7.81M 400k 25% n/a 200k 8k 120 4");
    tree.put("proc/77/smaps_rollup", format!("{smaps}Pss: 160 kB\nPss_Dirty: 9 kB\n"));
    assert!(rest(&log(&tree, 77, "1")).contains("25% 160k"));
}

#[test]
fn a_log_ends_when_stopped_or_deleted_or_when_its_pid_is_reused() {
    let tree = Tree::new();
    fake_process(&tree, 1000);
    let _server = serve(&tree, tree.seeker("plog serve"));
    let listed = || succeeds(&mut client(&tree, "-l"));
    let path = log(&tree, 77, "1.5");
    assert_eq!(listed(), format!("77 1m30s {}\n", path.display()));
    succeeds(&mut client(&tree, "--stop 77"));
    fails(&mut client(&tree, "--stop 77"), 1, "no log of process 77");
    fs::remove_file(log(&tree, 77, "1")).unwrap();
    assert_eq!(listed(), "");

    let path = log(&tree, 77, "1s");
    eventually("a second sample", || (lines(&path).len() > 3).then_some(()));
    tree.process(77, b"other", 5000, 3);
    std::thread::sleep(Duration::from_millis(1100));
    assert_eq!(listed(), "");
    assert!(lines(&path)[2..].iter().all(|line| fields(line)[2] == "2:03"));
}

#[test]
fn usage_exits_11_whether_asked_for_or_earned() {
    let help = seeker("plog -h").output().unwrap();
    assert_eq!(help.status.code(), Some(11));
    assert!(text(help.stdout).contains(env!("CARGO_PKG_VERSION")));
    for words in [
        "",
        "-p 1",
        "-i 1",
        "-l -i 1",
        "-l -q pid",
        "-q x",
        "-l -t 0",
        "-l -t 301",
        "-p 1 -i 0",
        "-x",
    ] {
        fails(&mut seeker(&format!("plog {words}")), 11, "--help");
    }
}

#[test]
fn each_way_to_miss_the_server_has_its_own_status() {
    let tree = Tree::new();
    fails(&mut client(&tree, &format!("-l -d /{}", "x".repeat(96))), 12, "too long");
    fails(&mut client(&tree, "-l"), 13, "no server");
    let server = serve(&tree, seeker("plog serve"));
    assert_eq!(Path::new(succeeds(&mut client(&tree, "-q dir")).trim_end()), tree.path("logs"));
    fails(&mut client(&tree, "serve"), 1, "runs there already");
    server.signal(Signal::SIGSTOP);
    fails(&mut client(&tree, "-l -t 1"), 15, "timed out");
    drop(server);
    fails(&mut client(&tree, "-l"), 14, "stale");
    serve(&tree, seeker("plog serve")).stop();
    fails(&mut client(&tree, "-l"), 13, "no server");

    let impostor = UnixListener::bind(tree.path("logs/plog.sock")).unwrap();
    let script = std::thread::spawn(move || {
        for reply in ["?", "?", "{\"Ok\":[]}", "?", "?", "?"] {
            let (mut stream, _) = impostor.accept().unwrap();
            BufReader::new(&stream).read_line(&mut String::new()).unwrap();
            stream.write_all(reply.as_bytes()).unwrap();
        }
        // Closing on an unread request resets the connection.
        std::io::Read::read_exact(&mut impostor.accept().unwrap().0, &mut [0]).unwrap();
    });
    succeeds(&mut client(&tree, "-l -t 60"));
    fails(&mut client(&tree, "-l -t 60"), 16, "3 bad replies");
    fails(&mut client(&tree, "-l -t 60"), 100 + nix::libc::ECONNRESET, "cannot receive");
    script.join().unwrap();
}

#[test]
fn a_server_under_nohup_outlives_its_terminal() {
    let (tree, mut nohup) = (Tree::new(), Command::new("nohup"));
    nohup.args([env!("CARGO_BIN_EXE_seeker"), "plog", "serve"]).stdout(Stdio::null());
    let server = serve(&tree, nohup);
    server.signal(Signal::SIGHUP);
    succeeds(&mut client(&tree, "-l"));
    server.stop();
}
