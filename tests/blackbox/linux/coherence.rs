//! The sandbox and the host work on the same files at once, and neither sees a stale one.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use crate::harness::{Run, Scratch, scale};

#[test]
fn a_run_sees_every_change_made_before_it_started() {
    let s = Scratch::new();
    s.write("d/file", "start\n");
    // The size, the listing and the miss come from the kernel's caches, with no open to refresh them.
    let look = "cd d; stat -c '%n %s' *; test -e new && echo found; cat *";
    for round in 0..scale(250, 1000) {
        let file = s.path("d/file");
        match round % 7 {
            0 => fs::write(file, format!("{round:05}\n")),
            1 => File::options().append(true).open(file).unwrap().write_all(b"more\n"),
            2 => fs::rename(s.write("draft", format!("{round}\n")), file),
            3 => fs::write(s.path("d/new"), "new\n"),
            4 => fs::remove_file(s.path("d/new")),
            5 => fs::write(file, format!("{round}\n")),
            _ => {
                fs::rename(s.path("d"), s.path(format!("old{round}"))).unwrap();
                fs::write(s.mkdir("d").join("file"), "fresh\n")
            }
        }
        .unwrap();
        let seen = s.sandboxed(&[], &["sh", "-c", look]).run();
        seen.prints(&s.outside(look).ok().stdout);
    }
}

#[test]
fn an_open_gives_the_current_content_at_once() {
    let s = Scratch::new();
    s.write("file", "");
    let script = "
for _ in sys.stdin:
    fd = os.open('file', os.O_RDONLY)
    print(os.read(fd, 99).decode(), os.fstat(fd).st_size)
    os.close(fd)";
    let mut reader = s.python(&[], script).start();
    for round in 0..scale(2000, 50_000) {
        let text = (round % 10).to_string().repeat(1 + round / 2 % 5);
        if round % 3 == 0 {
            fs::rename(s.write("draft", &text), s.path("file")).unwrap();
        } else {
            s.write("file", &text);
        }
        reader.send("\n");
        assert_eq!(reader.line(), format!("{text} {}", text.len()), "round {round}");
    }
}

#[test]
fn nothing_fails_while_a_file_is_being_replaced() {
    let s = Scratch::new();
    s.write("file", "text");
    let replace = "while True: open('draft', 'w').write('text'); os.rename('draft', 'file')";
    let _editor = s.host_python(replace).start();
    let read = "
seen, end = set(), time.time() + 2
while time.time() < end: seen.add((open('file').read(), os.stat('file').st_size, os.access('file', os.R_OK), os.utime('file')))
print(seen)";
    s.python(&[], read).run().prints("{('text', 4, True, None)}\n");
}

#[test]
fn a_command_stays_in_its_folder_when_that_is_moved_outside() {
    let s = Scratch::new();
    s.write("before/file", "text\n");
    let mut shell = s.shell(&[]);
    shell.run("cd before").ok();
    s.outside("mv before after").ok();
    shell.sees("cat file", "text\n");
    shell.run("touch made").ok();
    assert!(s.exists("after/made"));
}

#[test]
fn a_program_rewritten_outside_runs_whole_at_once() {
    let s = Scratch::new();
    let mut shell = s.shell(&[]);
    fs::copy("/bin/true", s.path("program")).unwrap();
    shell.sees("ls", "program\n");
    for source in ["/bin/true", "/bin/sh"].repeat(50) {
        s.command("cp").args([source, "program"]).run().ok();
        shell.run("./program -c :").ok();
    }
}

#[test]
fn stores_through_an_outside_mapping_are_seen_once_it_is_closed() {
    let s = Scratch::new();
    s.write("file", "0");
    let script = "
with open('file', 'r+b') as file, mmap.mmap(file.fileno(), 0) as mapped:
    mapped[:] = b'1'; print(); input()
    mapped[:] = b'2'";
    let mut writer = s.host_python(script).start();
    writer.line();
    s.inside(&[], "cat file").prints("1");
    writer.send("\n");
    writer.finish().ok();
    s.inside(&[], "cat file").prints("2");
}

#[test]
fn a_write_never_lands_in_a_file_that_has_lost_the_name() {
    let s = Scratch::new();
    let script = "
for _ in sys.stdin:
    with open('d/file', 'a') as file: file.write('x')
    os.chmod('d/file', 0o600)
    print()";
    s.write("d/file", "");
    let mut writer = s.python(&[], script).start();
    for round in 0..300 {
        let old = format!("old{round}");
        let (moved, kept) =
            [("d/file", old.clone()), ("d", format!("{old}/file"))][round % 2].clone();
        let before = s.read("d/file");
        fs::rename(s.path(moved), s.path(&old)).unwrap();
        s.write("d/file", "");
        writer.send("\n");
        writer.line();
        assert_eq!((s.read("d/file"), s.read(kept)), ("x".into(), before), "round {round}");
    }
}

#[test]
fn appends_from_both_sides_lose_nothing() {
    let s = Scratch::new();
    let append = |side| {
        format!(
            "fd = os.open('log', os.O_WRONLY | os.O_APPEND | os.O_CREAT); print(); input()\n\
             for i in range(3000): os.write(fd, b'{side} %d\\n' % i); os.sched_yield()"
        )
    };
    let mut sides = [s.python(&[], &append("in")).start(), s.host_python(&append("out")).start()];
    sides.iter().for_each(|side| drop(side.line()));
    sides.iter_mut().for_each(|side| side.send("\n"));
    sides.into_iter().for_each(|side| drop(side.finish().ok()));
    let whole_lines = "grep -Ex '(in|out) [0-9]+' log | sort -u | wc -l";
    s.outside(whole_lines).prints("6000\n");
    s.inside(&[], whole_lines).prints("6000\n");
}

#[test]
fn the_host_decides_exclusive_creation() {
    let s = Scratch::new();
    let script = "
for name in map(str.strip, sys.stdin):
    print(os.path.exists(name)); input()
    print(errno_of(os.open, name, os.O_CREAT | os.O_EXCL), errno_of(os.mkdir, name))";
    let mut rival = s.python(&[], script).start();
    for name in 0..200 {
        rival.send(format!("{name}\n"));
        assert_eq!(rival.line(), "False");
        s.write(name.to_string(), "first");
        rival.send("\n");
        assert_eq!(rival.line(), "EEXIST EEXIST");
    }
}

#[test]
fn outside_changes_reach_a_running_command_within_100_ms() {
    let s = Scratch::new();
    s.write("file", "");
    let script = "
for size in range(1, 22):
    print(os.stat('file').st_size, os.path.exists(str(size)))
    while os.stat('file').st_size != size or not os.path.exists(str(size)): time.sleep(0.001)
print()";
    let watcher = s.python(&[], script).start();
    assert_eq!(watcher.line(), "0 False");
    let mut delays: Vec<_> = (1..22)
        .map(|size| {
            s.write("file", "x".repeat(size));
            s.write(size.to_string(), "");
            let changed = Instant::now();
            watcher.line();
            changed.elapsed()
        })
        .collect();
    // The median, since a busy machine can stall any one round.
    delays.sort();
    assert!(delays[10] < Duration::from_millis(100), "{delays:?}");
}

#[test]
fn a_change_through_a_hard_link_in_an_unwatched_folder_is_seen() {
    let s = Scratch::new();
    s.write("~/store/file", "one\n");
    s.outside("ln ~/store/file linked").ok();
    s.inside(&[], "stat -c %s linked; cat linked").prints("4\none\n");
    s.write("~/store/file", "longer\n");
    s.inside(&[], "stat -c %s linked; cat linked").prints("7\nlonger\n");
}

#[test]
fn a_store_that_cannot_be_watched_is_not_cached_across_runs() {
    let s = Scratch::new();
    s.write("~/remote/file", "one\n");
    s.mkdir("mount");
    let mut host = s.host_with_own_mounts();
    // Changes behind a FUSE mount raise no event, as with another machine's on a network share.
    let uncached = "attr_timeout=0,entry_timeout=0,negative_timeout=0";
    host.run(&format!("bindfs -f --no-allow-other -o {uncached} ~/remote mount &> /dev/null &"))
        .ok();
    host.sees("ls mount", "file\n");
    let look = "vfsbox run sh -c 'stat -c \"%n %s\" mount/*; test -e mount/new; echo $?'";
    let before = host.run(look);
    s.write("~/remote/file", "longer\n");
    s.write("~/remote/new", "");
    let after = host.run(look);
    host.run("kill $!").ok();
    before.prints("mount/file 4\n1\n");
    after.prints("mount/file 7\nmount/new 0\n0\n");
}

#[test]
fn a_filesystem_mounted_between_runs_is_seen() {
    let s = Scratch::new();
    s.write("disk/under", "");
    let mut host = s.host_with_own_mounts();
    host.run("vfsbox run ls disk").prints("under\n");
    host.run("mount -t tmpfs disk disk && touch disk/over && vfsbox run ls disk").prints("over\n");
    host.run("umount -l disk && vfsbox run ls disk").prints("under\n");
}

#[test]
fn when_a_run_returns_its_writes_are_on_the_host_and_its_locks_are_free() {
    let s = Scratch::new();
    let script = "
file = open('file', 'w+b'); file.truncate(4); fcntl.flock(file, fcntl.LOCK_EX)
mapped = mmap.mmap(file.fileno(), 0); mapped[:] = os.environ['TEXT'].encode()
os._exit(0)";
    for round in 0..scale(20, 200) {
        let text = format!("{round:04}");
        s.python(&[], script).env("TEXT", &text).run().ok();
        File::open(s.path("file")).unwrap().try_lock().unwrap();
        assert_eq!(s.read("file"), text);
    }
}

#[test]
fn a_binary_written_inside_runs_outside_at_once() {
    let s = Scratch::new();
    for _ in 0..scale(250, 1000) {
        s.sandboxed(&[], &["cp", "/bin/true", "built"]).run().ok();
        s.command(s.path("built")).run().ok();
    }
}

#[test]
fn a_program_that_was_overwritten_outside_by_a_larger_one_runs() {
    let s = Scratch::new();
    for _ in 0..20 {
        // `cp` keeps the inode, and nothing asks for the size before `execve`.
        s.outside("cp /bin/true tool").ok();
        s.sandboxed(&[], &["./tool"]).run().ok();
        s.outside("cp /bin/bash tool").ok();
        s.sandboxed(&[], &["./tool", "-c", "echo whole"]).run().prints("whole\n");
    }
}
